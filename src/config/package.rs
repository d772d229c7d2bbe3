//! Works out which package or program a command line runs, however it is launched.

use crate::base::digest;

/// The options of launchers and interpreters that take the next word as their value.
const OPTIONS_WITH_VALUE: [&str; 22] = [
    "--cache",
    "--call",
    "--constraints",
    "--default-index",
    "--directory",
    "--env-file",
    "--extra-index-url",
    "--from",
    "--import",
    "--index",
    "--index-url",
    "--loader",
    "--package",
    "--project",
    "--python",
    "--registry",
    "--require",
    "--spec",
    "--with",
    "--with-requirements",
    "-p",
    "-r",
];
/// The options of `docker run` that take no value.
const DOCKER_FLAGS: [&str; 10] = [
    "--init",
    "--interactive",
    "--privileged",
    "--read-only",
    "--rm",
    "--tty",
    "-i",
    "-it",
    "-t",
    "-ti",
];
const INTERPRETERS: [&str; 11] = [
    "bash", "bun", "deno", "java", "node", "php", "py", "ruby", "sh", "tsx", "zsh",
];
/// Programs whose arguments say which server they run, in a form that is not read here.
const CARRIERS: [&str; 10] = [
    "cargo", "cmd", "docker", "dotnet", "go", "npm", "pnpm", "ssh", "uv", "wsl",
];

/// The name of a package, an image, a script or a program, without a version. It holds no credential.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Package(String);

impl Package {
    /// `words` are a program and its arguments.
    pub fn of(words: &[impl AsRef<str>]) -> Self {
        let mut words = Vec::from_iter(words.iter().map(AsRef::as_ref));
        // Some clients take a whole command line as the command.
        if let Some(line) = words.first().filter(|it| !it.contains(['/', '\\'])) {
            words = line
                .split_whitespace()
                .chain(words[1..].iter().copied())
                .collect();
        }
        let name = name_in(&words);
        let may_hold_credential = name.contains("://")
            || (name.contains(' ') && !std::path::Path::new(&name).is_absolute());
        Self(if may_hold_credential {
            digest(name)[..12].to_owned()
        } else {
            name
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns it without a script's folder, so that it is the same in every checkout.
    pub fn portable_name(&self) -> &str {
        if std::path::Path::new(&self.0).is_absolute() {
            file_name(&self.0)
        } else {
            &self.0
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// Returns a program's name without its folder and Windows's extensions.
pub fn program_name(command: &str) -> &str {
    file_name(command)
        .trim_end_matches(".exe")
        .trim_end_matches(".cmd")
}

fn name_in(words: &[&str]) -> String {
    let Some((command, rest)) = words.split_first() else {
        return String::new();
    };
    let program = program_name(command);
    let name = match (program, rest) {
        ("cmd", ["/c" | "/C", rest @ ..]) | ("uv", ["run", rest @ ..])
            if rest.first().is_some_and(|it| !it.starts_with('-')) =>
        {
            Some(name_in(rest))
        }
        ("env", _) => rest
            .iter()
            .position(|it| !it.contains('='))
            .map(|at| name_in(&rest[at..])),
        ("npx" | "bunx" | "pnpx", rest)
        | ("pnpm" | "yarn", ["dlx", rest @ ..])
        | ("npm", ["exec", rest @ ..]) => launched(rest, &["--package", "-p"]),
        ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) | ("pipx", ["run", rest @ ..]) => {
            launched(rest, &["--from", "--spec"]).map(|it| it.replace('_', "-"))
        }
        ("docker" | "podman", ["run", rest @ ..]) => image(rest),
        ("op" | "doppler" | "dotenv" | "mise", _) => rest
            .iter()
            .position(|it| *it == "--")
            .map(|at| name_in(&rest[at + 1..])),
        _ if program.starts_with("python") || INTERPRETERS.contains(&program) => script(rest),
        _ => None,
    };
    match name {
        // A bridge is as many servers as it has addresses.
        Some(name) if !["mcp-remote", "mcp-proxy", "supergateway"].contains(&name.as_str()) => name,
        Some(name) => rest
            .iter()
            .find(|it| it.contains("://"))
            .map_or(name, |it| (*it).to_owned()),
        None if CARRIERS.contains(&program) => {
            format!("{program}-{}", &digest(rest.join(" "))[..12])
        }
        None => installed_package(command).unwrap_or_else(|| program.to_owned()),
    }
}

/// Finds the first word that is neither an option nor an option's value.
pub fn first_operand(words: &[impl AsRef<str>]) -> Option<usize> {
    let is_value = |at: usize| at > 0 && OPTIONS_WITH_VALUE.contains(&words[at - 1].as_ref());
    (0..words.len()).find(|at| !words[*at].as_ref().starts_with('-') && !is_value(*at))
}

/// Names what a launcher runs: the value of one of the `naming` options, or else its first operand.
fn launched(words: &[&str], naming: &[&str]) -> Option<String> {
    let operand = first_operand(words)?;
    let named = (0..operand).find_map(|at| match words[at].split_once('=') {
        Some((option, value)) => naming.contains(&option).then_some(value),
        None => naming.contains(&words[at]).then(|| words[at + 1]),
    });
    let spec = named.unwrap_or(words[operand]);
    let end = spec
        .match_indices(['@', '=', '<', '>', '~', '['])
        .map(|(at, _)| at)
        .find(|at| *at > 0);
    Some(spec[..end.filter(|_| !spec.contains("://")).unwrap_or(spec.len())].to_owned())
}

fn image(words: &[&str]) -> Option<String> {
    let takes_value =
        |word: &str| word.starts_with('-') && !word.contains('=') && !DOCKER_FLAGS.contains(&word);
    let at = (0..words.len())
        .find(|at| !words[*at].starts_with('-') && (*at == 0 || !takes_value(words[at - 1])))?;
    let image = words[at].split('@').next()?;
    let untagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    Some(untagged.map_or(image, |(name, _)| name).to_owned())
}

fn script(words: &[&str]) -> Option<String> {
    let words = words.strip_prefix(&["run"]).unwrap_or(words);
    let at = first_operand(words)?;
    if at > 0 && words[at - 1] == "-m" {
        return Some(words[at].replace('_', "-"));
    }
    Some(installed_package(words[at]).unwrap_or_else(|| words[at].to_owned()))
}

/// Names the npm package that a file belongs to.
fn installed_package(path: &str) -> Option<String> {
    let mut parts = path
        .rsplit_once("node_modules")?
        .1
        .split(['/', '\\'])
        .skip(1);
    match parts.next()? {
        ".bin" => parts.next().map(|it| program_name(it).to_owned()),
        scope if scope.starts_with('@') => Some(format!("{scope}/{}", parts.next()?)),
        name => Some(name.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> String {
        Package::of(&Vec::from_iter(line.split(' '))).0
    }

    #[test]
    fn a_package_is_found_however_it_is_launched() {
        for (name, lines) in [
            (
                "@acme/db",
                &[
                    "npx -y @acme/db@latest --port 1",
                    "cmd /c npx.cmd @acme/db",
                    "/opt/bin/bunx @acme/db@1.2",
                    "npx --registry https://r.test -p @acme/db db",
                    "env A=b pnpm dlx @acme/db",
                    "node /app/node_modules/@acme/db/dist/index.js",
                    "op run -- npx @acme/db",
                ][..],
            ),
            (
                "mcp-server-git",
                &[
                    "uvx --python 3.12 mcp-server-git==1.0 -r .",
                    "uvx --from=mcp_server_git[all] serve",
                    "python3.12 -m mcp_server_git",
                    "/venv/bin/mcp-server-git",
                    "uv run mcp-server-git",
                ],
            ),
            (
                "localhost:5000/mcp/db",
                &["docker run -i --rm -e TOKEN --network=host localhost:5000/mcp/db:2 x"],
            ),
        ] {
            for line in lines {
                assert_eq!(of(line), name, "{line}");
            }
        }
    }

    #[test]
    fn carriers_of_different_servers_differ_and_show_no_credential() {
        for start in [
            "npx mcp-remote https://h.test/?key=",
            "uvx git+https://h.test/",
            "ssh host ",
        ] {
            let (first, second) = (
                of(&format!("{start}hunter1")),
                of(&format!("{start}hunter2")),
            );
            assert_ne!(first, second);
            assert!(!first.contains("hunter"), "{first}");
        }
    }
}
