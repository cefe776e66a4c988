//! Reads a crate's source as tokens, and works out which modules each module names.
//!
//! Tokens leave out comments and the insides of strings, and show a path in a macro's arguments like any other.
//! Calling a method on a value names no module, so it is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// A module's path from the crate's root, which is empty for the root itself.
pub type ModulePath = Vec<String>;

pub struct Crate {
    pub modules: BTreeMap<ModulePath, Module>,
}

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// Every identifier and keyword.
    pub words: Vec<Word>,
    /// The names of its items, other than modules.
    items: BTreeSet<String>,
    /// Each name that a `use` brings in, or `*`, with its path.
    imports: Vec<(String, Vec<String>)>,
    mentions: Vec<Mention>,
}

pub struct Word {
    pub text: String,
    pub line: usize,
    /// A `(` follows it.
    pub called: bool,
    /// The outermost function that it is part of, attributes and signature included.
    pub function: Option<String>,
}

/// A path as it is written, perhaps of a single name.
struct Mention {
    path: Vec<String>,
    line: usize,
    in_use: bool,
}

/// One module naming another, or an item of it.
pub struct Dependency {
    pub from: ModulePath,
    pub to: ModulePath,
    /// Such as `src/a.rs:3`.
    pub place: String,
}

/// One thing that a path may stand for. A function and a module can have the same name.
struct Meaning {
    /// The modules that the path and the re-exports behind it lead through.
    through: Vec<ModulePath>,
    /// `None` for an item.
    module: Option<ModulePath>,
}

impl Crate {
    pub fn read(root: &Path) -> Crate {
        let mut read = Crate { modules: BTreeMap::new() };
        read.read_file(ModulePath::new(), root, root.parent().unwrap());
        read
    }

    /// `folder` is where the module's children are.
    fn read_file(&mut self, path: ModulePath, file: &Path, folder: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.read_module(path, file, folder, text.parse().unwrap());
    }

    fn read_module(&mut self, path: ModulePath, file: &Path, folder: &Path, tokens: TokenStream) {
        let module = Module { file: file.into(), ..Module::default() };
        let mut scanner = Scanner { module, children: Vec::new() };
        scanner.scan(tokens, true);
        for Child { name, path_attribute, body } in scanner.children {
            let (child, inner) = ([&path[..], std::slice::from_ref(&name)].concat(), folder.join(&name));
            match (body, path_attribute.map(|named| file.with_file_name(named))) {
                (Some(body), _) => self.read_module(child, file, &inner, body),
                (None, Some(file)) => self.read_file(child, &file, file.parent().unwrap()),
                (None, None) if inner.join("mod.rs").exists() => self.read_file(child, &inner.join("mod.rs"), &inner),
                (None, None) => self.read_file(child, &inner.with_extension("rs"), &inner),
            }
        }
        self.modules.insert(path, scanner.module);
    }

    pub fn dependencies(&self) -> Vec<Dependency> {
        let mut found = Vec::new();
        for (from, module) in &self.modules {
            for Mention { path, line, in_use } in &module.mentions {
                // Outside a `use`, a single name is never a module: it is a variable or a field called the same.
                let meanings = self.resolve(from, path, &mut Vec::new()).into_iter();
                let meant = meanings.filter(|meaning| *in_use || path.len() > 1 || meaning.module.is_none());
                for to in meant.flat_map(|meaning| meaning.through).filter(|to| to != from) {
                    found.push(Dependency {
                        from: from.clone(),
                        to,
                        place: format!("{}:{line}", module.file.display()),
                    });
                }
            }
        }
        found
    }

    /// `open` has the lookups under way, since two modules may glob-import each other.
    fn resolve(&self, from: &ModulePath, path: &[String], open: &mut Vec<(ModulePath, String)>) -> Vec<Meaning> {
        let Some((first, rest)) = path.split_first() else { return Vec::new() };
        let mut meanings = Vec::new();
        for step in self.look_up(from, first, open) {
            match &step.module {
                Some(module) if !rest.is_empty() => {
                    let further = self.resolve(module, rest, open);
                    meanings.extend(further.into_iter().map(|meaning| meaning.after(&step.through)));
                    // The module counts even if a macro defines the item, which then is not found.
                    meanings.push(Meaning { module: None, ..step });
                }
                _ => meanings.push(step),
            }
        }
        meanings
    }

    /// What one name stands for in a module. There is nothing for a name from another crate.
    fn look_up(&self, at: &ModulePath, name: &str, open: &mut Vec<(ModulePath, String)>) -> Vec<Meaning> {
        let module = |path: &[String]| Meaning { through: vec![path.to_vec()], module: Some(path.to_vec()) };
        match name {
            "crate" => return vec![module(&[])],
            "self" => return vec![module(at)],
            "super" => return vec![module(&at[..at.len().saturating_sub(1)])],
            _ => {}
        }
        let (scope, child) = (&self.modules[at], [&at[..], &[name.to_owned()]].concat());
        let mut meanings = Vec::from_iter(self.modules.contains_key(&child).then(|| module(&child)));
        meanings.extend(scope.items.contains(name).then(|| Meaning { through: vec![at.clone()], module: None }));
        let lookup = (at.clone(), name.to_owned());
        if open.contains(&lookup) {
            return meanings;
        }
        open.push(lookup);
        let imported = |wanted| scope.imports.iter().filter(move |(alias, _)| alias == wanted).map(|(_, path)| path);
        for path in imported(name) {
            meanings.extend(self.resolve(at, path, open));
        }
        if meanings.is_empty() {
            for glob in imported("*").flat_map(|path| self.resolve(at, path, open)).collect::<Vec<_>>() {
                let found = glob.module.iter().flat_map(|module| self.look_up(module, name, open));
                meanings.extend(found.map(|meaning| meaning.after(&glob.through)));
            }
        }
        open.pop();
        meanings
    }
}

impl Meaning {
    fn after(self, earlier: &[ModulePath]) -> Meaning {
        Meaning { through: [earlier, &self.through].concat(), ..self }
    }
}

/// A `mod` item.
struct Child {
    name: String,
    path_attribute: Option<String>,
    /// `None` if it is in a file of its own.
    body: Option<TokenStream>,
}

/// Goes through the tokens of one module.
struct Scanner {
    module: Module,
    children: Vec<Child>,
}

const ITEM_KEYWORDS: [&str; 8] = ["const", "enum", "fn", "static", "struct", "trait", "type", "union"];

impl Scanner {
    /// `top_level` is true where an item belongs to the module, and not to a function, trait or `impl`.
    fn scan(&mut self, tokens: TokenStream, top_level: bool) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        // Of the item being read.
        let (mut first_word, mut function, mut path_attribute) = (self.module.words.len(), None, None);
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let (before, after) = (&tokens[..at], &tokens[at + 1..]);
            let mut length = 1;
            match (word(token).as_deref(), after.first().and_then(word)) {
                (Some("mod"), Some(name)) => {
                    let body = after.get(1).and_then(|token| group(token, Delimiter::Brace));
                    self.children.push(Child { name, path_attribute: path_attribute.take(), body });
                    length = 3;
                }
                // `use<'a>` is a bound, and imports nothing.
                (Some("use"), _) if !after.first().is_some_and(|next| is(next, '<')) => {
                    length += after.iter().position(|token| is(token, ';')).unwrap_or(after.len());
                    self.use_tree(&tokens[at + 1..at + length], Vec::new());
                }
                (Some(text), next) => {
                    if top_level && ITEM_KEYWORDS.contains(&text) {
                        self.module.items.extend(next.clone());
                    }
                    function = function.or(next.filter(|_| text == "fn"));
                    self.word(&tokens[at..]);
                    self.path(before, &tokens[at..]);
                }
                (None, _) => {
                    if let TokenTree::Group(inner) = token {
                        // The braces of `extern "C"` or of a macro may hold the module's items.
                        let holds_items = |last: &TokenTree| matches!(last, TokenTree::Literal(_)) || is(last, '!');
                        path_attribute = path_attribute.or(path_in_attribute(token));
                        self.scan(inner.stream(), top_level && before.last().is_some_and(holds_items));
                    }
                }
            }
            at += length;
            if is(&tokens[at - 1], ';') || group(&tokens[at - 1], Delimiter::Brace).is_some() {
                if let Some(name) = function.take() {
                    self.module.words[first_word..].iter_mut().for_each(|word| word.function = Some(name.clone()));
                }
                (first_word, path_attribute) = (self.module.words.len(), None);
            }
        }
    }

    /// Notes the word that `tokens` start with.
    fn word(&mut self, tokens: &[TokenTree]) {
        let called = tokens.get(1).and_then(|next| group(next, Delimiter::Parenthesis)).is_some();
        let line = tokens[0].span().start().line;
        self.module.words.extend(word(&tokens[0]).map(|text| Word { text, line, called, function: None }));
    }

    /// Notes the path that `tokens` start with, unless they are a field, a method or the middle of a path.
    fn path(&mut self, before: &[TokenTree], tokens: &[TokenTree]) {
        let continues = match before {
            [.., one, two] if is_separator(one, two) => true,
            [.., one, two] if is(one, '.') && is(two, '.') => false,
            _ => before.last().is_some_and(|last| is(last, '.')),
        };
        if !continues {
            let next = |three: &[TokenTree]| word(&three[2]).filter(|_| is_separator(&three[0], &three[1]));
            let path = word(&tokens[0]).into_iter().chain(tokens[1..].chunks_exact(3).map_while(next)).collect();
            self.module.mentions.push(Mention { path, line: tokens[0].span().start().line, in_use: false });
        }
    }

    /// Reads such as `a::{self, b::*, c as d}`, which comes after `path`.
    fn use_tree(&mut self, tokens: &[TokenTree], mut path: Vec<String>) {
        let mut alias = None;
        for (at, token) in tokens.iter().enumerate() {
            if let Some(branches) = group(token, Delimiter::Brace) {
                let branches: Vec<TokenTree> = branches.into_iter().collect();
                return branches.split(|token| is(token, ',')).for_each(|branch| self.use_tree(branch, path.clone()));
            }
            match word(token) {
                Some(text) if text == "as" => {
                    alias = tokens.get(at + 1).and_then(word);
                    break;
                }
                Some(text) if text == "self" && !path.is_empty() => {}
                Some(text) => {
                    self.word(&tokens[at..]);
                    path.push(text);
                }
                None if is(token, '*') => alias = Some("*".into()),
                None => {}
            }
        }
        if let (Some(first), Some(name)) = (tokens.first(), alias.or(path.last().cloned())) {
            self.module.imports.push((name, path.clone()));
            self.module.mentions.push(Mention { path, line: first.span().start().line, in_use: true });
        }
    }
}

fn word(token: &TokenTree) -> Option<String> {
    matches!(token, TokenTree::Ident(_)).then(|| token.to_string().trim_start_matches("r#").to_owned())
}

fn is(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// Whether the two tokens are `::`.
fn is_separator(one: &TokenTree, two: &TokenTree) -> bool {
    is(one, ':') && is(two, ':') && matches!(one, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint)
}

fn group(token: &TokenTree, delimiter: Delimiter) -> Option<TokenStream> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group.stream()),
        _ => None,
    }
}

/// The file in `[path = "file"]`.
fn path_in_attribute(token: &TokenTree) -> Option<String> {
    let inner: Vec<TokenTree> = group(token, Delimiter::Bracket)?.into_iter().collect();
    let [name, equals, file] = &inner[..] else { return None };
    (word(name)? == "path" && is(equals, '=')).then(|| file.to_string().trim_matches('"').to_owned())
}
