//! Finds the version that a command line pins, and a newer one to put in its place.

use crate::config::Package;

/// A newer release for an entry.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Update {
    pub from: String,
    pub to: String,
    /// Which of the entry's arguments has the version at its end.
    #[serde(skip)]
    pub position: usize,
}

/// Splits `name@1.2`, `name==1.2` or `name:v1.2` before the version.
fn split_pin(word: &str) -> Option<(&str, &str)> {
    let (name, version) = word.rsplit_once(['@', '=', ':'])?;
    let is_numbered = version
        .trim_start_matches('v')
        .starts_with(|it: char| it.is_ascii_digit());
    (is_numbered && !name.ends_with("@sha256")).then_some((name, version))
}

/// Orders versions of any ecosystem by their leading numbers, and a release after its previews.
fn rank(version: &str) -> (Vec<u64>, bool) {
    let version = version.trim_start_matches('v');
    let suffix = version.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    let numbers = version[..version.len() - suffix.len()].split('.');
    (
        numbers.filter_map(|it| it.parse().ok()).collect(),
        suffix.is_empty(),
    )
}

impl Update {
    /// `pins` are the latest releases of all packages that `command` can run.
    pub(super) fn find<'a>(
        command: &str,
        args: &'a [String],
        pins: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let words = Vec::from_iter(std::iter::once(command).chain(args.iter().map(String::as_str)));
        let package = Package::of(&words);
        let is_package = |name: &str| {
            let name = name.trim_start_matches("--from=").split(['[', '=']).next();
            name.is_some_and(|it| it.split(['_', '-']).eq(package.as_str().split(['_', '-'])))
        };
        let version_in = |word| {
            split_pin(word)
                .filter(|(name, _)| is_package(name))
                .map(|(_, version)| version.to_owned())
        };
        let (position, from) = args
            .iter()
            .enumerate()
            .find_map(|(at, word)| Some((at, version_in(word.as_str())?)))?;
        let to = pins.filter_map(version_in).max_by_key(|it| rank(it))?;
        (rank(&to) > rank(&from)).then_some(Self { from, to, position })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pinned_package_with_a_newer_release_is_updated() {
        let pins = ["@a/b@1.10.0", "tides==2.0", "host/image:v3", "other@9.0.0"];
        for (line, expected) in [
            ("npx -y @a/b@1.9.0 --level=1", Some((1, "1.10.0"))),
            ("npx -y @a/b@1.10.0-rc.1", Some((1, "1.10.0"))),
            ("uvx --from=tides[mcp]==1.2 tides", Some((0, "2.0"))),
            ("docker run -p 80:80 host/image:v2", Some((3, "v3"))),
            ("npx -y @a/b@2.0.0", None),
            ("npx -y @a/b other@1.0.0", None),
        ] {
            let words = Vec::from_iter(line.split(' ').map(str::to_owned));
            let found = Update::find(&words[0], &words[1..], pins.into_iter());
            assert_eq!(
                found.as_ref().map(|it| (it.position, it.to.as_str())),
                expected,
                "{line}"
            );
        }
    }
}
