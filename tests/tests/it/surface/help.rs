//! Every command and flag. A changed snapshot may gain lines, but no flag may go.

use hookonce_tests::{Process, binary};

/// The `--help` of a binary, and of each of its commands in turn.
async fn help(program: &str) -> String {
    let (mut pages, mut left) = (String::new(), vec![Vec::<String>::new()]);
    while let Some(words) = left.pop() {
        let asked = Process::start(binary(program), |command| command.args(&words).arg("--help"));
        let (printed, page) = asked.finish().await;
        assert!(printed, "{page}");
        let listed = page.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
        for name in names.into_iter().rev().filter(|name| *name != "help") {
            left.push([&words[..], &[name.into()]].concat());
        }
        let line = [&[program.into()], &words[..]].concat().join(" ");
        pages += &format!("$ {line} --help\n{page}\n");
    }
    pages
}

#[tokio::test]
async fn the_flags_are_the_released_ones() {
    for program in ["hookonce", "hookonce-ingest", "hookonce-worker"] {
        insta::assert_snapshot!(program, help(program).await);
    }
}
