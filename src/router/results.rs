//! Cuts results that are too long for a context, keeps them for a while, and serves them in pages.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::Failure;
use super::own_tools::BuiltInTool;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Json, blocking, limits, object, text, unguessable};
use crate::wire::text_block;

/// How much of a very long line is shown on either side of a match.
const AROUND_MATCH_BYTES: usize = 200;

/// The arguments of `router::read_result`.
#[derive(Deserialize)]
pub struct ReadRequest {
    handle: String,
    #[serde(default)]
    offset: usize,
    pattern: Option<String>,
}

struct StoredResult {
    handle: String,
    text: Arc<String>,
    _expiry: OwnedTask,
}

/// The whole text of each result that was cut, oldest first.
#[derive(Default)]
pub struct ResultStore(Arc<Mutex<VecDeque<StoredResult>>>);

fn text_in(block: &Value) -> Option<&str> {
    match block["type"].as_str() {
        Some("text") => block["text"].as_str(),
        Some("resource") => block["resource"]["text"].as_str(),
        _ => None,
    }
}

fn blocks(result: &Json) -> &[Value] {
    result
        .get("content")
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

pub fn blocks_mut(result: &mut Json) -> &mut [Value] {
    result
        .get_mut("content")
        .and_then(Value::as_array_mut)
        .map_or(&mut [], Vec::as_mut_slice)
}

/// Counts the characters of a result's text.
pub fn size(result: &Json) -> usize {
    blocks(result)
        .iter()
        .filter_map(text_in)
        .map(|text| text.chars().count())
        .sum()
}

/// Takes at most `limit` characters, up to the end of a line unless that wastes half the page.
fn page(text: &str, limit: usize) -> &str {
    let head = text::head(text, limit);
    match head.rfind('\n') {
        Some(end) if head.len() < text.len() && end >= head.len() / 2 => &head[..=end],
        _ => head,
    }
}

/// Writes the note that ends a page, and tells the model how to read on.
fn note(handle: &str, from: usize, to: usize, total: usize) -> Value {
    let tool = BuiltInTool::ReadResult.id();
    let arguments = json!({ "handle": handle, "offset": to });
    text_block(format!(
        "[Result cut: characters {from} to {to} of {total}. Add a `pattern` to filter, or read \
         on, by running {tool} with {arguments}]"
    ))
}

/// Turns links into text, which can be paged, if they alone are longer than `limit`.
fn spell_out_excess_links(result: &mut Json, limit: usize) {
    let is_link = |block: &Value| block["type"] == "resource_link";
    let links = blocks(result).iter().filter(|block| is_link(block));
    if links
        .map(|link| link.to_string().chars().count())
        .sum::<usize>()
        <= limit
    {
        return;
    }
    for block in blocks_mut(result) {
        if is_link(block) {
            *block = text_block(block.to_string());
        }
    }
}

/// Whether a result's text says all that its structured content does.
///
/// Servers are asked to repeat the content as text, and many wrap their text as its one field.
fn repeats(text: &str, structured: &Value, rendered: &str) -> bool {
    let wraps_text = structured
        .as_object()
        .is_some_and(|fields| fields.len() == 1 && fields.values().all(|it| it == text));
    wraps_text
        || text == rendered
        || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *structured)
}

impl ResultStore {
    /// Returns a result as it is if it fits in `limit` characters, and otherwise its first page.
    pub fn cut(&self, mut result: Json, limit: usize) -> Json {
        spell_out_excess_links(&mut result, limit);
        let oversized_structure = result
            .get("structuredContent")
            .map(Value::to_string)
            .filter(|text| text::head(text, limit).len() < text.len());
        if oversized_structure.is_none() && size(&result) <= limit {
            return result;
        }

        let mut whole = Vec::from_iter(blocks(&result).iter().filter_map(text_in)).join("\n");
        if let Some(rendered) = oversized_structure
            && let Some(structured) = result.shift_remove("structuredContent")
            && !repeats(&whole, &structured, &rendered)
        {
            if !whole.is_empty() {
                whole.push('\n');
            }
            whole += &rendered;
        }

        let shown = page(&whole, limit);
        let mut content = vec![text_block(shown)];
        let others = blocks_mut(&mut result).iter_mut().map(Value::take);
        content.extend(others.filter(|block| text_in(block).is_none()));
        if shown.len() < whole.len() {
            let shown_chars = shown.chars().count();
            let total = whole.chars().count();
            content.push(note(&self.keep(whole), 0, shown_chars, total));
        }
        result.insert("content".into(), content.into());
        result
    }

    /// Stores a text, dropping the oldest ones to make room, and returns its handle.
    fn keep(&self, text: String) -> String {
        let handle = unguessable();
        let store = Arc::downgrade(&self.0);
        let expiring = handle.clone();
        let expiry = tasks::spawn_owned("result expiry", async move {
            tokio::time::sleep(limits::KEPT_RESULT_TIME).await;
            if let Some(store) = store.upgrade() {
                store.lock().retain(|kept| kept.handle != expiring);
            }
        });
        let mut all = self.0.lock();
        let mut bytes = text.len() + all.iter().map(|kept| kept.text.len()).sum::<usize>();
        while (bytes > limits::KEPT_RESULT_BYTES || all.len() >= limits::KEPT_RESULTS)
            && let Some(oldest) = all.pop_front()
        {
            bytes -= oldest.text.len();
        }
        all.push_back(StoredResult {
            handle: handle.clone(),
            text: Arc::new(text),
            _expiry: expiry,
        });
        handle
    }

    /// Reads a page of a stored result, or those of its lines that match a pattern.
    pub async fn read(&self, request: ReadRequest, limit: usize) -> Result<Json, Failure> {
        let kept = self
            .0
            .lock()
            .iter()
            .find(|kept| kept.handle == request.handle)
            .map(|kept| Arc::clone(&kept.text));
        let whole = kept.ok_or_else(|| {
            Failure::invalid("That handle is unknown or has expired. Run the tool again.")
        })?;
        blocking(move || {
            let ReadRequest {
                handle,
                offset,
                pattern,
            } = request;
            let total = whole.chars().count();
            if offset > total {
                return Err(Failure::Invalid(format!(
                    "The offset {offset} is past the end, which is {total}."
                )));
            }
            let start = text::head(&whole, offset).len();
            if let Some(pattern) = pattern.filter(|pattern| !pattern.is_empty()) {
                return filter(&whole, start, &pattern, limit, &handle);
            }
            let shown = page(&whole[start..], limit);
            let end = offset + shown.chars().count();
            let mut content = vec![text_block(shown)];
            if end < total {
                content.push(note(&handle, offset, end, total));
            }
            Ok(object! { "content": content })
        })
        .await
    }
}

/// Collects a page of the lines that match, from the byte `at` on.
fn filter(
    whole: &str,
    mut at: usize,
    pattern: &str,
    limit: usize,
    handle: &str,
) -> Result<Json, Failure> {
    let regex = regex::RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build();
    let regex = regex.map_err(|error| {
        Failure::Invalid(format!("`pattern` is not a regular expression: {error}"))
    })?;
    let mut lines = String::new();
    let mut chars = 0;
    let none = if at == 0 {
        "No line matches."
    } else {
        "No line after that offset matches. Without one, all are searched."
    };
    while let Some(found) = regex.find_at(whole, at).filter(|_| at < whole.len()) {
        let earliest =
            whole.ceil_char_boundary(found.start().saturating_sub(AROUND_MATCH_BYTES).max(at));
        let from = whole[earliest..found.start()]
            .rfind('\n')
            .map_or(earliest, |end| earliest + end + 1);
        let latest = whole.ceil_char_boundary(found.end() + AROUND_MATCH_BYTES);
        let to = whole[found.end()..latest]
            .find('\n')
            .map_or(latest, |end| found.end() + end + 1);
        let line = text::head(whole[from..to].trim_end_matches(['\r', '\n']), limit);
        chars += line.chars().count() + 1;
        if chars > limit && !lines.is_empty() {
            let tool = BuiltInTool::ReadResult.id();
            let offset = whole[..from].chars().count();
            let arguments = json!({ "handle": handle, "offset": offset, "pattern": pattern });
            let more = format!("[More matches: run {tool} with {arguments}]");
            return Ok(object! { "content": [text_block(lines), text_block(more)] });
        }
        lines.extend([line, "\n"]);
        at = to;
    }
    Ok(object! { "content": [text_block(if lines.is_empty() { none.to_owned() } else { lines })] })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_request(result: &Json) -> Option<ReadRequest> {
        let note = blocks(result).get(1)?["text"].as_str()?;
        serde_json::from_str(note[note.find('{')?..].strip_suffix(']')?).ok()
    }

    #[tokio::test]
    async fn pages_put_together_are_the_whole_text() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..50 {
            let whole: String = (0..rng.usize(100..400))
                .map(|_| ['a', '\n', '汉', '🦀', ' '][rng.usize(..5)])
                .collect();
            let kept = ResultStore::default();
            let limit = rng.usize(1..90);
            let result = object! {
                "content": [text_block(&whole)],
                "structuredContent": { "result": whole },
            };
            let mut result = kept.cut(result, limit);
            let mut read = String::new();
            loop {
                let piece = text_in(&blocks(&result)[0]).unwrap();
                assert!(
                    piece.chars().count() <= limit && !result.contains_key("structuredContent")
                );
                read += piece;
                let Some(request) = next_request(&result) else {
                    break;
                };
                result = kept.read(request, limit).await.unwrap();
            }
            assert_eq!(read, whole);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pattern_gives_matching_lines_until_the_result_expires() {
        let kept = ResultStore::default();
        let whole: String = (0..1000)
            .map(|number| format!("row {number}\r\n"))
            .collect();
        let result = kept.cut(object! { "content": [text_block(whole)] }, 50);
        let request = || ReadRequest {
            offset: 0,
            pattern: Some("^row 9?99$".into()),
            ..next_request(&result).unwrap()
        };
        assert_eq!(
            crate::wire::text_of(&kept.read(request(), 50).await.unwrap()),
            "row 99\nrow 999\n"
        );
        tokio::time::sleep(limits::KEPT_RESULT_TIME * 2).await;
        assert!(kept.read(request(), 50).await.is_err());
    }
}
