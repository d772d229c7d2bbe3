//! Parses server-sent events as the HTML standard says to: no line is an error.
//!
//! The crates for this end the stream at an unknown field or at a byte that is not UTF-8.

use std::collections::VecDeque;

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub name: String,
    pub data: Vec<u8>,
    pub id: Option<String>,
    /// The wait before reconnecting that the server asks for, in milliseconds.
    pub retry: Option<u64>,
}

#[derive(Default)]
pub struct EventParser {
    /// The events that are complete.
    pub events: VecDeque<Event>,
    event: Event,
    line: Vec<u8>,
    /// A line feed right after a carriage return ends no further line.
    follows_return: bool,
}

impl EventParser {
    /// Takes the next bytes of the stream.
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.follows_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                self.line.extend_from_slice(bytes);
                return;
            };
            self.line.extend_from_slice(&bytes[..end]);
            self.end_line();
            self.follows_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    /// Takes the end of the stream. A last event with no blank line counts if it is whole JSON.
    pub fn finish(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
        let last = std::mem::take(&mut self.event);
        if serde_json::from_slice::<serde::de::IgnoredAny>(&last.data).is_ok() {
            self.events.push_back(last);
        }
    }

    /// Counts the bytes that are held for the event in progress.
    pub fn buffered(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            if self.event != Event::default() {
                self.events.push_back(std::mem::take(&mut self.event));
            }
            return;
        }
        let (field, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match field {
            b"data" => {
                if !self.event.data.is_empty() {
                    self.event.data.push(b'\n');
                }
                self.event.data.extend_from_slice(value);
            }
            b"event" => self.event.name = text(),
            b"id" if !value.contains(&0) => self.event.id = Some(text()),
            b"retry" => self.event.retry = text().parse().ok().or(self.event.retry),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses a stream that arrives in chunks of every size, and returns its events' data.
    fn data_of(stream: &[u8]) -> Vec<Vec<u8>> {
        let parse = |size: usize| {
            let mut parser = EventParser::default();
            stream.chunks(size).for_each(|chunk| parser.push(chunk));
            parser.finish();
            Vec::from_iter(parser.events.into_iter().map(|event| event.data))
        };
        let whole = parse(stream.len());
        assert!((1..stream.len()).all(|size| parse(size) == whole));
        whole
    }

    #[test]
    fn reads_every_kind_of_line_end() {
        let stream = b"\xef\xbb\xbfdata:1\r\ndata: 2\r\n\r\ndata:3\r\rdata:4\n\n";
        assert_eq!(data_of(stream), [&b"1\n2"[..], b"3", b"4"]);
    }

    #[test]
    fn no_odd_line_costs_the_event() {
        let stream = b": hi\ntrace: 7\nbare\nretry: soon\nid: 1\nid: 2\ndata: \xcc\xec\n\n";
        assert_eq!(data_of(stream), [b"\xcc\xec"]);
    }

    #[test]
    fn a_last_event_counts_only_if_it_is_whole() {
        assert_eq!(data_of(b"data: {}"), [b"{}"]);
        assert_eq!(data_of(b"data: {}\n"), [b"{}"]);
        assert!(data_of(b"id: 3\ndata: {\"jsonrpc\"").is_empty());
    }
}
