//! The guides' worked examples: each command runs, the report finds what the guide says, and the fix helps.

use serde_json::Value;

use crate::harness::examples::examples;
use crate::harness::{HEAPREEL, Scratch, newest_ruby};

/// Saves a guide's program under the name in its first line, and runs the guide's commands, with its fix applied
/// after the first block of them. That block must print each of the `findings`, and the guide must show them.
/// Gives the JSON of the diff between the two runs.
fn follow(guide: &str, findings: &[&str]) -> Value {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let run = |code: &str| {
        let code = code.replace(" ruby ", &format!(" '{}' ", ruby.path));
        scratch.run("sh", &["-ec", &format!("heapreel() {{ '{HEAPREEL}' \"$@\"; }}\n{code}")]).ok().stdout
    };
    let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (program, commands) = (&examples(guide, "ruby")[0].code, examples(guide, "sh"));
    let name = program.lines().next().unwrap().trim_start_matches("# ");

    scratch.write(name, program);
    let (printed, shown) = (unwrapped(&run(&commands[0].code)), unwrapped(commands[0].output.as_ref().unwrap()));
    for finding in findings {
        assert!(shown.contains(finding), "{guide} does not show {finding:?}");
        assert!(printed.contains(finding), "{finding:?} is not in:\n{printed}");
    }

    let fix = &examples(guide, "diff")[0].code;
    let line = |sign| fix.lines().find_map(|line| line.strip_prefix(sign)).unwrap();
    assert!(program.contains(line('-')), "the fix of {guide} does not apply");
    scratch.write(name, program.replace(line('-'), line('+')));
    for command in &commands[1..] {
        run(&command.code);
    }
    scratch.heapreel(&["diff", "before", "after", "--json"]).ok().json()
}

#[track_caller]
fn assert_halved(figure: &Value) {
    assert!(figure["after"].as_u64().unwrap() * 2 < figure["before"].as_u64().unwrap(), "{figure}");
}

#[test]
fn one_request_takes_too_much() {
    let findings = ["Allocator, ", "Peak, ", "from jobs.rb:2 in Object#load_orders, under ExportJob#perform"];
    assert_halved(&follow("docs/guides/large-request.md", &findings)["peak_rss"]);
}

#[test]
fn too_many_allocations() {
    let findings = ["Application lines", "log.rb:9 in Summary#add"];
    assert_halved(&follow("docs/guides/allocations.md", &findings)["allocated"]);
}

#[test]
fn gc_is_slow() {
    assert_halved(&follow("docs/guides/slow-gc.md", &["The slowest cycles", "GC took"])["cycles"]);
}
