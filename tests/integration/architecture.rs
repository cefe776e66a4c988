//! Holds the source to the rules of `docs/architecture.md`: which module may import which.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use source::{Crate, Dependency, ModulePath, Word};

/// The recorder's top-level modules, from the bottom up. Each imports only from the floors below its own.
const FLOORS: [&[&str]; 7] =
    [&["os", "wire"], &["vm"], &["runtime"], &["heap", "malloc", "resident"], &["observe"], &["observers"], &["entry"]];

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn command() -> Crate {
    Crate::read(&in_project("src/main.rs"))
}

fn recorder() -> Crate {
    Crate::read(&in_project("src/recorder/lib.rs"))
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "the source breaks a rule of docs/architecture.md:\n{}", faults.join("\n"));
}

/// From one module to another, with the first place that makes it so.
type Arrows = BTreeMap<(ModulePath, ModulePath), String>;

/// Each dependency as one between two children of a module: `a::x` naming `b::y` is `a` naming `b`. Those
/// between a module and its own descendants are left out.
fn between_siblings(source: &Crate) -> Arrows {
    let mut arrows = Arrows::new();
    for Dependency { from, to, place } in source.dependencies() {
        if let Some(fork) = from.iter().zip(&to).position(|(one, other)| one != other) {
            arrows.entry((from[..=fork].to_vec(), to[..=fork].to_vec())).or_insert(place);
        }
    }
    arrows
}

/// Whether one arrow or a chain of them leads from `from` to `to`.
fn leads(arrows: &Arrows, from: &ModulePath, to: &ModulePath) -> bool {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(at) = pending.pop() {
        let next = arrows.keys().filter(|(start, _)| start == at).map(|(_, end)| end);
        pending.extend(next.filter(|&end| reached.insert(end)));
    }
    reached.contains(to)
}

/// A line for each import between siblings that is `wrong`.
fn imports(arrows: &Arrows, wrong: impl Fn(&ModulePath, &ModulePath) -> bool) -> Vec<String> {
    let found = arrows.iter().filter(|((from, to), _)| wrong(from, to));
    found.map(|((from, to), place)| format!("{} imports {} at {place}", from.join("::"), to.join("::"))).collect()
}

/// A line for each word that is `wrong` in its module.
fn words(source: &Crate, wrong: impl Fn(&ModulePath, &Word) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    for (path, module) in &source.modules {
        let found = module.words.iter().filter(|word| wrong(path, word));
        lines.extend(found.map(|word| format!("`{}` stands at {}:{}", word.text, module.file.display(), word.line)));
    }
    lines
}

fn is_in(path: &ModulePath, top_level: &[&str]) -> bool {
    path.first().is_some_and(|top| top_level.contains(&top.as_str()))
}

/// The imports that are part of a circle.
fn circles(source: &Crate) -> Vec<String> {
    let arrows = between_siblings(source);
    imports(&arrows, |from, to| leads(&arrows, to, from))
}

fn upward_imports(recorder: &Crate) -> Vec<String> {
    let floor = |path: &ModulePath| FLOORS.iter().position(|floor| is_in(path, floor));
    let unlisted = recorder.modules.keys().filter(|path| path.len() == 1 && floor(path).is_none());
    let mut faults: Vec<String> = unlisted.map(|path| format!("{} is on no floor", path[0])).collect();
    faults.extend(imports(&between_siblings(recorder), |from, to| from.len() == 1 && floor(to) >= floor(from)));
    faults
}

fn imports_between_observers(recorder: &Crate) -> Vec<String> {
    imports(&between_siblings(recorder), |from, _| from.len() == 2 && is_in(from, &["observers"]))
}

/// Ruby calls one `Init_` function, and the command those of `entry::exports`, which have to be `extern`.
fn stray_unsafe(recorder: &Crate) -> Vec<String> {
    let init = |word: &Word| word.function.clone().filter(|name| name.starts_with("Init_"));
    let entry = vec!["entry".to_owned()];
    let the_init = recorder.modules.get(&entry).and_then(|module| module.words.iter().find_map(init));
    words(recorder, |path, word| {
        let in_init = *path == entry && the_init.is_some() && word.function == the_init;
        ["unsafe", "extern"].contains(&word.text.as_str())
            && !is_in(path, &["vm", "os"])
            && !in_init
            && *path != ["entry", "exports"]
    })
}

fn stray_vm_names(recorder: &Crate) -> Vec<String> {
    words(recorder, |path, Word { text, called, .. }| {
        (text.starts_with("rb_") || text.starts_with("ruby_") || text == "Version" && *called) && !is_in(path, &["vm"])
    })
}

/// The arrows of the diagram, whose lines read `a, b ─► c, d`.
fn documented_arrows() -> Arrows {
    let text = fs::read_to_string(in_project("docs/architecture.md")).unwrap();
    let rooms = text.split("\n## ").find(|section| section.starts_with("Rooms")).expect("a section on the rooms");
    let paths = |list: &str| -> Vec<ModulePath> {
        list.split(',').map(|room| room.trim().split("::").map(String::from).collect()).collect()
    };
    let mut arrows = Arrows::new();
    for (starts, ends) in rooms.lines().filter_map(|line| line.split_once("─►")) {
        for start in paths(starts) {
            arrows.extend(paths(ends).into_iter().map(|end| ((start.clone(), end), String::new())));
        }
    }
    arrows
}

#[test]
fn no_modules_of_the_command_import_each_other_in_a_circle() {
    assert_none(circles(&command()));
}

#[test]
fn rooms_import_only_along_the_documented_arrows() {
    let (allowed, actual) = (documented_arrows(), between_siblings(&command()));
    assert_none(imports(&actual, |from, to| from.len() == 1 && from[0] != "tests" && !leads(&allowed, from, to)));

    let unused = allowed.keys().filter(|(from, to)| from[0] != "recorder" && !leads(&actual, from, to));
    assert_none(unused.map(|(from, to)| format!("{} no longer imports {}", from[0], to[0])).collect());
}

#[test]
fn the_recorder_shares_only_the_wire_format_with_the_command() {
    let folders = ["src/recorder", "src/reel/wire"].map(|folder| in_project(folder).canonicalize().unwrap());
    let files = recorder().modules.into_values().map(|module| module.file.canonicalize().unwrap());
    let foreign = files.filter(|file| !folders.iter().any(|folder| file.starts_with(folder)));
    assert_none(foreign.map(|file| format!("the recorder includes {}", file.display())).collect());
}

#[test]
fn no_modules_of_the_recorder_import_each_other_in_a_circle() {
    assert_none(circles(&recorder()));
}

#[test]
fn the_recorders_floors_import_only_downward() {
    assert_none(upward_imports(&recorder()));
}

#[test]
fn no_observer_imports_another() {
    assert_none(imports_between_observers(&recorder()));
}

#[test]
fn unsafe_and_extern_stand_only_in_vm_and_os() {
    assert_none(stray_unsafe(&recorder()));
}

#[test]
fn only_vm_names_rubys_functions_and_versions() {
    assert_none(stray_vm_names(&recorder()));
}

/// A crate of these files, whose root is `lib.rs`.
fn sample(files: &[(&str, &str)]) -> Crate {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    Crate::read(&folder.path().join("lib.rs"))
}

/// The faults without their places.
fn brief(faults: Vec<String>) -> Vec<String> {
    faults.iter().map(|fault| fault.split(" at ").next().unwrap().to_owned()).collect()
}

/// The circles of a crate in which `room::b` imports `room::a`, and `a` has this text.
fn circles_with(a: &str) -> Vec<String> {
    brief(circles(&sample(&[
        ("lib.rs", "mod room; pub use room::Renamed as Far;"),
        ("room/mod.rs", "mod a; mod b; mod c; pub use b::{B, B as Renamed, inner::*}; pub struct Own;"),
        ("room/a.rs", a),
        ("room/b.rs", "use super::a::A; pub struct B; pub mod inner;"),
        ("room/b/inner.rs", "pub const LIMIT: u8 = 1;"),
        ("room/c.rs", "pub fn relay() -> super::B {}"),
    ])))
}

#[test]
fn a_circle_is_caught_however_the_import_is_written() {
    for a in [
        "use super::b;",
        "use crate::{room::{Own, b::{self as other}}};",
        "use super::{Own, B};",
        "use super::Renamed;",
        "use super::LIMIT;",
        "use crate::Far;",
        "use super::*; fn f(_: B) {}",
        "use super::*; fn f() { for _ in 0..LIMIT {} }",
        "use crate::room as parent; fn f() { parent::b::made_by_a_macro() }",
        "fn f() { use super::b::inner::*; }",
        "fn f(_: Vec<crate::room::b::B>) {}",
        "fn f() { println!(\"{}\", self::super::b::inner::LIMIT) }",
        "macro_rules! m { () => { $crate::room::B } }",
        "mod tests { use super::super::B; }",
    ] {
        assert_eq!(circles_with(a), ["room::a imports room::b", "room::b imports room::a"], "{a}");
    }
    assert_eq!(
        circles_with("use super::c::relay;"),
        ["room::a imports room::c", "room::b imports room::a", "room::c imports room::b"]
    );
}

#[test]
fn comments_strings_and_namesakes_make_no_circle() {
    for a in [
        "// use super::b;\n/* crate::room::B */ /// [`super::B`]\nfn f() {}",
        "const TEXT: [&str; 2] = [\"use super::b;\", r#\"\" super::B\"#];",
        "use super::Own;",
        "use super::*; fn f(b: Own) { b.LIMIT; other::B; }",
        "use super::*; struct B; fn f(_: B) {}",
        "fn f<'b>() -> impl Sized + use<'b> {}",
    ] {
        assert_eq!(circles_with(a), [""; 0], "{a}");
    }
}

#[test]
fn each_rule_for_the_recorder_catches_its_fault() {
    let recorder = sample(&[
        ("lib.rs", "mod entry; mod extra {} mod heap; mod observers; mod vm; #[path = \"far/mod.rs\"] mod wire;"),
        (
            "entry/mod.rs",
            "#[unsafe(no_mangle)] pub extern \"C\" fn Init_it() { crate::heap::read() }
             extern \"C\" fn callback() {}",
        ),
        ("heap.rs", "use crate::vm::Version; fn read() { unsafe { rb_gc() }; Version(3, 4); } // unsafe ruby_x"),
        ("observers/mod.rs", "mod log { use super::reel; } mod reel { mod file {} mod scan { use super::file; } }"),
        ("vm.rs", "unsafe extern \"C\" { fn rb_gc(); } pub struct Version(u8, u8); use crate::{heap, wire::bits};"),
        ("far/mod.rs", "pub mod bits;"),
        ("far/bits.rs", "use ruby_sys::VALUE;"),
    ]);
    assert_eq!(brief(upward_imports(&recorder)), ["extra is on no floor", "vm imports heap"]);
    assert_eq!(brief(imports_between_observers(&recorder)), ["observers::log imports observers::reel"]);
    assert_eq!(brief(stray_unsafe(&recorder)), ["`extern` stands", "`unsafe` stands"]);
    assert_eq!(brief(stray_vm_names(&recorder)), ["`rb_gc` stands", "`Version` stands", "`ruby_sys` stands"]);
}
