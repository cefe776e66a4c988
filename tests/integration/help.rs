//! The help, the completions and the manual agree with the commands that exist.

use crate::harness::{Scratch, manual_pages};

fn commands(scratch: &Scratch) -> Vec<String> {
    let help = scratch.heapreel(&["--help"]).ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
}

#[test]
fn every_command_has_an_example_and_every_flag_is_in_the_manual() {
    let (scratch, manual) = (Scratch::new(), manual_pages().into_iter().map(|(_, text)| text).collect::<String>());
    let commands = commands(&scratch);
    assert_eq!(commands.len(), 18);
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
fn bash_completes_commands_and_flags() {
    let scratch = Scratch::new();
    scratch.write("completions.bash", scratch.heapreel(&["completions", "bash"]).ok().stdout);
    let script = r#"source completions.bash; COMP_WORDS=(heapreel record --max); COMP_CWORD=2; _heapreel heapreel --max record; echo "${COMPREPLY[@]}""#;
    assert_eq!(scratch.run("bash", &["-c", script]).ok().stdout, "--max-size --max-total-size\n");
    assert_eq!(scratch.heapreel(&["completions", "cmd"]).code, Some(2));
}
