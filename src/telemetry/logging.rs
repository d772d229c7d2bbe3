//! The log: JSON lines, written off the async thread, scrubbed of secrets, and rotated by size.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::base::files::{AtPath, FileError};
use crate::base::home::Home;
use crate::platform;
use crate::secrets::scrub;

const FILE_BYTES: usize = 4 << 20;
const OLDER_FILES: usize = 4;
const UNWRITTEN_LINES: usize = 8192;
/// While the writer rests, lines gather, and a call need not spend time on waking it.
const REST: Duration = Duration::from_millis(10);

struct Sink {
    path: PathBuf,
    file: FileRotate<AppendCount>,
    echoes: bool,
}

fn open(path: &Path) -> FileRotate<AppendCount> {
    FileRotate::new(
        path,
        AppendCount::new(OLDER_FILES),
        ContentLimit::BytesSurpassed(FILE_BYTES),
        Compression::None,
        None,
    )
}

impl Write for Sink {
    /// Scrubs and writes text. It is given whole lines, so that no secret is split.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(lines);
        let clean = scrub(&text);
        if self.echoes {
            let _ = io::stderr().write_all(clean.as_bytes());
        }
        // A deleted log is made again, but not a deleted home.
        if !self.path.exists()
            && let Some(folder) = self
                .path
                .parent()
                .filter(|it| it.parent().is_some_and(Path::exists))
        {
            platform::create_private_dir(folder)?;
            self.file = open(&self.path);
        }
        self.file.write_all(clean.as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()?;
        std::thread::sleep(REST);
        Ok(())
    }
}

/// Logs until the guard is dropped; with `echoes`, to stderr as well.
pub fn start(home: &Home, echoes: bool) -> Result<WorkerGuard, FileError> {
    platform::create_private_dir(&home.logs()).at(&home.logs())?;
    let path = home.log_file();
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(UNWRITTEN_LINES)
        .finish(BufWriter::new(Sink {
            file: open(&path),
            path,
            echoes,
        }));
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false)
        .with_writer(writer);
    // Libraries would log arguments and results.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(ours),
    );
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panic")));
    Ok(guard)
}
