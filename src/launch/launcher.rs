//! Has `npx` or `uvx` resolve a package, so that the program can run without it as a parent.
//!
//! Neither is imitated. Each is asked what it would run, and with which variables.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::{Env, current_env};
use crate::config::Package;
use crate::config::package::{first_operand, program_name};
use crate::platform::Program;

/// How long a shared server's package is not resolved again for a new window. A launcher takes
/// several times as long as most servers take to start.
const FRESH_FOR: Duration = Duration::from_secs(5 * 60);
/// Tells this binary that npm runs it as its shell.
const STUB_VARIABLE: &str = "MCP_ROUTER_STANDS_IN_FOR_SH";
const SHELL_VARIABLE: &str = "npm_config_script_shell";
/// Starts the stub's line of output.
const STUB_MARK: &str = "mcp-router-resolved:";
/// The options that change what is resolved, and not how it is then run.
const NPX_OPTIONS: [&str; 12] = [
    "--cache",
    "--no-install",
    "--offline",
    "--package",
    "--prefer-offline",
    "--prefer-online",
    "--quiet",
    "--registry",
    "--silent",
    "--yes",
    "-p",
    "-y",
];
const UVX_OPTIONS: [&str; 15] = [
    "--constraints",
    "--default-index",
    "--extra-index-url",
    "--from",
    "--index",
    "--index-url",
    "--native-tls",
    "--offline",
    "--python",
    "--quiet",
    "--refresh",
    "--with",
    "--with-requirements",
    "-p",
    "-q",
];

/// A launcher's command line that is understood.
pub struct Launcher<'a> {
    program: &'a Program,
    words: Vec<&'a str>,
    /// The position in `words` of the package, or of its command.
    operand: usize,
    is_npx: bool,
}

/// What a launcher would have run.
#[derive(Clone)]
pub struct Resolved {
    pub program: Program,
    /// The package's executable.
    pub executable: PathBuf,
    pub package: Package,
    pub version: Option<String>,
    /// Until when another window may use it too.
    pub fresh_until: Instant,
}

impl<'a> Launcher<'a> {
    /// `None` for any other program or form, and on Windows, where npm has no `sh`.
    pub fn of(program: &'a Program) -> Option<Self> {
        let words: Vec<_> = program
            .args
            .iter()
            .map(|it| it.to_str())
            .collect::<Option<_>>()?;
        let (is_npx, understood) = match program_name(program.path.to_str()?) {
            "npx" => (true, &NPX_OPTIONS[..]),
            "uvx" => (false, &UVX_OPTIONS[..]),
            _ => return None,
        };
        let operand = first_operand(&words)?;
        let mut options = words[..operand].iter().filter(|it| it.starts_with('-'));
        let is_understood = options.all(|it| {
            it.split('=')
                .next()
                .is_some_and(|name| understood.contains(&name))
        });
        let has_own_shell = program
            .env
            .keys()
            .any(|name| name.eq_ignore_ascii_case(SHELL_VARIABLE));
        (cfg!(unix) && is_understood && !has_own_shell).then_some(Self {
            program,
            words,
            operand,
            is_npx,
        })
    }

    fn package(&self) -> Package {
        let launcher = if self.is_npx { "npx" } else { "uvx" };
        Package::of(&[&[launcher], &self.words[..]].concat())
    }

    fn has_source(&self) -> bool {
        self.words[..self.operand]
            .iter()
            .any(|it| it.starts_with("--from"))
    }

    /// Returns the program that resolves the package, and prints the result. `stub` is this binary.
    pub fn question(&self, stub: &Path) -> Program {
        let mut question = self.program.clone();
        if self.is_npx {
            question.env.insert(STUB_VARIABLE.into(), "1".into());
            question
                .args
                .insert(0, format!("--script-shell={}", stub.display()).into());
        } else {
            question.args.truncate(self.operand);
            if !self.has_source() {
                question
                    .args
                    .extend(["--from", self.words[self.operand]].map(OsString::from));
            }
            question.args.extend(["env", "-0"].map(OsString::from));
        }
        question
    }

    /// Reads what [`Self::question`] has printed. Blocks.
    pub fn answer(&self, output: &str) -> Option<Resolved> {
        if self.is_npx {
            self.answer_of_npx(output)
        } else {
            self.answer_of_uvx(output)
        }
    }

    fn answer_of_npx(&self, output: &str) -> Option<Resolved> {
        let (line, mut env): (String, Env) =
            serde_json::from_str(output.split_once(STUB_MARK)?.1.lines().next()?).ok()?;
        env.remove(STUB_VARIABLE);
        env.remove(SHELL_VARIABLE);
        let command = shlex::split(&line)?.into_iter().next()?;
        let executable = which::which_in(command, env.get("PATH"), &self.program.cwd).ok()?;
        let installed = dunce::canonicalize(&executable).ok()?;
        let version = installed.ancestors().find_map(|folder| {
            let manifest: serde_json::Value =
                serde_json::from_slice(&std::fs::read(folder.join("package.json")).ok()?).ok()?;
            Some(manifest["version"].as_str()?.to_owned())
        });
        let args = vec!["-c".into(), format!("exec {line}").into()];
        let program = Program {
            path: "/bin/sh".into(),
            args,
            env,
            ..self.program.clone()
        };
        Some(Resolved {
            program,
            executable,
            package: self.package(),
            version,
            fresh_until: Instant::now() + FRESH_FOR,
        })
    }

    fn answer_of_uvx(&self, output: &str) -> Option<Resolved> {
        let pairs = output
            .split_terminator('\0')
            .map(|pair| pair.split_once('='));
        let env: Env = pairs
            .map(|pair| pair.map(|(name, value)| (name.to_owned(), value.to_owned())))
            .collect::<Option<_>>()?;
        let programs = std::env::split_paths(env.get("PATH")?).next()?;
        let operand = self.words[self.operand];
        let executable = programs.join(if self.has_source() {
            operand
        } else {
            operand.split(['@', '=', '<', '>', '~', '[']).next()?
        });
        let args = self.program.args[self.operand + 1..].to_vec();
        let program = Program {
            path: executable.clone().into(),
            args,
            env,
            ..self.program.clone()
        };
        let version = python_version(&programs, &self.package());
        executable.is_file().then_some(Resolved {
            program,
            executable,
            package: self.package(),
            version,
            fresh_until: Instant::now() + FRESH_FOR,
        })
    }
}

/// Finds the version of a package in the virtual environment that has these programs.
fn python_version(programs: &Path, package: &Package) -> Option<String> {
    let start = format!(
        "{}-",
        package.as_str().to_lowercase().replace(['-', '.'], "_")
    );
    let pythons = programs.with_file_name("lib").read_dir().ok()?.flatten();
    let installed = pythons
        .flat_map(|it| it.path().join("site-packages").read_dir())
        .flatten()
        .flatten();
    installed.into_iter().find_map(|it| {
        Some(
            it.file_name()
                .to_str()?
                .strip_prefix(&start)?
                .strip_suffix(".dist-info")?
                .to_owned(),
        )
    })
}

/// If npm has started this process as its shell, acts as that and returns the exit status.
///
/// It prints the server's command line and variables. An install script goes to the real shell.
pub fn stand_in_for_shell() -> Option<i32> {
    std::env::var_os(STUB_VARIABLE)?;
    let [flag, line] = <[String; 2]>::try_from(Vec::from_iter(std::env::args().skip(1))).ok()?;
    let env = current_env();
    if env
        .get("npm_lifecycle_event")
        .is_some_and(|event| event == "npx")
    {
        println!("\n{STUB_MARK}{}", serde_json::json!([line, env]));
        return Some(0);
    }
    let status = std::process::Command::new("/bin/sh")
        .args([flag, line])
        .env_remove(STUB_VARIABLE)
        .env_remove(SHELL_VARIABLE)
        .status();
    Some(status.ok().and_then(|it| it.code()).unwrap_or(1))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn question(line: &str) -> Option<String> {
        let mut words = line.split(' ').map(OsString::from);
        let program = Program {
            path: words.next()?,
            args: words.collect(),
            file_options: Vec::new(),
            cwd: "/".into(),
            env: Env::new(),
        };
        let question = Launcher::of(&program)?.question(Path::new("/stub"));
        question.args.join(" ".as_ref()).into_string().ok()
    }

    #[test]
    fn only_a_form_that_is_understood_loses_its_launcher() {
        for (line, expected) in [
            (
                "/bin/npx -y db@1 --call",
                Some("--script-shell=/stub -y db@1 --call"),
            ),
            (
                "uvx --python 3.12 db@latest -x",
                Some("--python 3.12 --from db@latest env -0"),
            ),
            ("uvx --from=db serve -x", Some("--from=db env -0")),
            ("npx --node-options=--inspect db", None),
            ("npx -c db", None),
            ("uvx --directory /srv db", None),
            ("uvx --no-cache db", None),
            ("bunx db", None),
        ] {
            assert_eq!(question(line).as_deref(), expected, "{line}");
        }
    }
}
