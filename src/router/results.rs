//! Results that are too long for a context: cut visibly, kept for a while, and read in pages.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Failure;
use crate::base::{Json, blocking, limits, object, text, unguessable};

pub const READ_RESULT: &str = "router::read_result";
/// How much of a very long line is shown on either side of a match.
const AROUND_MATCH_BYTES: usize = 200;

#[derive(Deserialize)]
pub struct ReadRequest {
    handle: String,
    #[serde(default)]
    offset: usize,
    pattern: Option<String>,
}

struct Kept {
    handle: String,
    text: Arc<String>,
    _expiry: tokio_util::task::AbortOnDropHandle<()>,
}

/// Oldest first.
#[derive(Default)]
pub struct KeptResults(Arc<Mutex<VecDeque<Kept>>>);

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

fn text_block(text: impl Into<String>) -> Value {
    json!({ "type": "text", "text": text.into() })
}

/// In characters of text.
pub fn size(result: &Json) -> usize {
    blocks(result)
        .iter()
        .filter_map(text_in)
        .map(|text| text.chars().count())
        .sum()
}

/// Some clients show a model nothing but `content`.
pub fn ensure_text(result: &mut Json) {
    if blocks(result).is_empty() {
        let rendered = result
            .get("structuredContent")
            .map(|structured| text_block(structured.to_string()));
        result.insert("content".into(), Value::from_iter(rendered));
    }
}

/// At most `limit` characters, ending with a line unless that would waste much of the page.
fn page(text: &str, limit: usize) -> &str {
    let head = text::head(text, limit);
    match head.rfind('\n') {
        Some(end) if head.len() < text.len() && end >= head.len() / 2 => &head[..=end],
        _ => head,
    }
}

fn note(handle: &str, from: usize, to: usize, total: usize) -> Value {
    let arguments = json!({ "handle": handle, "offset": to });
    text_block(format!(
        "[Result cut: characters {from} to {to} of {total}. Add a `pattern` to filter, or read on, by running \
         {READ_RESULT} with {arguments}]"
    ))
}

/// Links are text to a model. Where they alone pass `limit`, they become lines, which can be paged.
fn spell_out_excess_links(result: &mut Json, limit: usize) {
    let is_link = |block: &Value| block["type"] == "resource_link";
    let links = blocks(result).iter().filter(|block| is_link(block));
    if links
        .map(|link| link.to_string().chars().count())
        .sum::<usize>()
        > limit
    {
        blocks_mut(result)
            .iter_mut()
            .filter(|block| is_link(block))
            .for_each(|link| *link = text_block(link.to_string()));
    }
}

impl KeptResults {
    pub fn cut(&self, mut result: Json, limit: usize) -> Json {
        spell_out_excess_links(&mut result, limit);
        let structured = result
            .get("structuredContent")
            .map(Value::to_string)
            .filter(|text| text::head(text, limit).len() < text.len());
        if structured.is_none() && size(&result) <= limit {
            return result;
        }
        let mut whole = blocks(&result)
            .iter()
            .filter_map(text_in)
            .collect::<Vec<_>>()
            .join("\n");
        if let Some(rendered) = structured
            && let Some(value) = result.shift_remove("structuredContent")
        {
            // Servers are asked to repeat it as text, and many wrap their text as its one field.
            let wraps_text = value
                .as_object()
                .is_some_and(|fields| fields.len() == 1 && fields.values().all(|it| *it == *whole));
            if !wraps_text
                && whole != rendered
                && serde_json::from_str::<Value>(&whole).ok() != Some(value)
            {
                whole.extend([if whole.is_empty() { "" } else { "\n" }, &rendered]);
            }
        }
        let shown = page(&whole, limit);
        let mut content = vec![text_block(shown)];
        content.extend(
            blocks_mut(&mut result)
                .iter_mut()
                .map(Value::take)
                .filter(|it| text_in(it).is_none()),
        );
        if shown.len() < whole.len() {
            let (to, total) = (shown.chars().count(), whole.chars().count());
            content.push(note(&self.keep(whole), 0, to, total));
        }
        result.insert("content".into(), content.into());
        result
    }

    fn keep(&self, text: String) -> String {
        let handle = unguessable();
        let (all, own) = (Arc::downgrade(&self.0), handle.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(limits::KEPT_RESULT_TIME).await;
            all.upgrade()
                .inspect(|all| all.lock().retain(|kept| kept.handle != own));
        });
        let mut all = self.0.lock();
        let mut bytes = text.len() + all.iter().map(|kept| kept.text.len()).sum::<usize>();
        while (bytes > limits::KEPT_RESULT_BYTES || all.len() >= limits::KEPT_RESULTS)
            && let Some(oldest) = all.pop_front()
        {
            bytes -= oldest.text.len();
        }
        all.push_back(Kept {
            handle: handle.clone(),
            text: Arc::new(text),
            _expiry: tokio_util::task::AbortOnDropHandle::new(expiry),
        });
        handle
    }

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
            let (
                ReadRequest {
                    handle,
                    offset,
                    pattern,
                },
                total,
            ) = (request, whole.chars().count());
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
            let content = Value::from_iter(
                [text_block(shown)]
                    .into_iter()
                    .chain((end < total).then(|| note(&handle, offset, end, total))),
            );
            Ok(object! { "content": content })
        })
        .await
    }
}

/// The lines that match, from the byte `at` on.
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
    let (mut lines, mut chars) = (String::new(), 0);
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
            let arguments = json!({ "handle": handle, "offset": whole[..from].chars().count(), "pattern": pattern });
            return Ok(object! { "content": [
                text_block(lines),
                text_block(format!("[More matches: run {READ_RESULT} with {arguments}]")),
            ] });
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
            let (kept, limit) = (KeptResults::default(), rng.usize(1..90));
            let mut result =
                kept.cut(object! { "content": [text_block(&whole)], "structuredContent": { "result": whole } }, limit);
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
        let kept = KeptResults::default();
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
