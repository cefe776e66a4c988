//! The help, the completions and the manual agree with the commands that exist.

use std::fs;
use std::path::Path;

use crate::harness::{PROJECT, Scratch};

fn commands(scratch: &Scratch) -> Vec<String> {
    let help = scratch.heapreel(&["--help"]).ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
}

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let docs = fs::read_dir(format!("{PROJECT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([Path::new(PROJECT).join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn every_command_has_an_example_and_every_flag_is_in_the_manual() {
    let (scratch, manual) = (Scratch::new(), pages().into_iter().map(|(_, text)| text).collect::<String>());
    let commands = commands(&scratch);
    assert_eq!(commands.len(), 16);
    for command in commands {
        let help = scratch.heapreel(&[&command, "--help"]).ok().stdout;
        let (_, examples) = help.split_once("\nExample").unwrap_or_else(|| panic!("{command} has no example"));
        assert!(examples.contains(&format!("heapreel {command}")), "{help}");
        let flags = help
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .filter(|word| word.len() > 2 && word.starts_with("--"));
        for flag in flags {
            assert!(manual.contains(flag), "{command} {flag} is in no page");
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let mut links = 0;
    for (page, text) in pages() {
        for target in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.contains("://"))
        {
            assert!(page.parent().unwrap().join(target).exists(), "{page:?} links to {target}");
            links += 1;
        }
    }
    assert!(links > 20);
}

#[test]
fn bash_completes_commands_and_flags() {
    let scratch = Scratch::new();
    scratch.write("completions.bash", scratch.heapreel(&["completions", "bash"]).ok().stdout);
    let script = r#"source completions.bash; COMP_WORDS=(heapreel record --max); COMP_CWORD=2; _heapreel heapreel --max record; echo "${COMPREPLY[@]}""#;
    assert_eq!(scratch.run("bash", &["-c", script]).ok().stdout, "--max-size\n");
    assert_eq!(scratch.heapreel(&["completions", "cmd"]).code, Some(2));
}
