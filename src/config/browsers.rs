//! Recognises servers that drive a browser. Two windows that shared one would share its pages.

const NAMES: [&str; 6] = [
    "playwright",
    "puppeteer",
    "chrome-devtools",
    "selenium",
    "browsermcp",
    "browser-use",
];

/// Whether a local server's command or one of its arguments names a browser server.
pub fn drives_a_browser(command: &str, args: &[String]) -> bool {
    let mut words = args.iter().map(String::as_str).chain([command]);
    words.any(|word| NAMES.iter().any(|name| word.contains(name)))
}
