//! Downloads of a tiny model from a mirror on loopback that misbehaves as it is told.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::bert::{FILES, WEIGHTS_FILE};
use super::download::{BuiltInModel, Hub};
use super::error::EmbeddingError;
use crate::base::tasks::{self, OwnedTask};

/// The content of each of the model's files.
const CONTENT: &str = "abcdefghijklmnopqrstuvwxyz";
const WEIGHTS_PART: &str = "model.safetensors.part";

static MODEL: LazyLock<BuiltInModel> = LazyLock::new(|| {
    let digest: &str = hex::encode(Sha256::digest(CONTENT)).leak();
    BuiltInModel {
        publisher: "sentence-transformers",
        name: "tiny",
        commit: "c0ffee",
        contents: [(CONTENT.len() as u64, digest); 3],
    }
});

#[derive(Clone)]
struct Fetch {
    path: String,
    /// Where its range starts; 0 without one.
    offset: usize,
}

/// A mirror, and a folder that has all of the model but its weights.
struct Rig {
    folder: tempfile::TempDir,
    hub: Hub,
    requests: Arc<Mutex<Vec<Fetch>>>,
    _mirror: OwnedTask<()>,
}

impl Rig {
    /// Starts a mirror that sends what `answer` gives, and then closes the connection.
    async fn new(answer: fn(&Fetch) -> String) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in FILES.into_iter().filter(|name| *name != WEIGHTS_FILE) {
            std::fs::write(folder.path().join(name), CONTENT).unwrap();
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let hub = Hub::Mirror(format!("http://{}", listener.local_addr().unwrap()));
        let requests = Arc::<Mutex<Vec<Fetch>>>::default();
        let seen = Arc::clone(&requests);
        let mirror = tasks::spawn_owned("mirror", async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let request = read_request(&mut stream).await;
                seen.lock().push(request.clone());
                let _ = stream.write_all(answer(&request).as_bytes()).await;
            }
        });
        Self {
            folder,
            hub,
            requests,
            _mirror: mirror,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path(name), content).unwrap();
    }

    async fn download(&self) -> Result<(), EmbeddingError> {
        MODEL
            .download(self.folder.path(), &self.hub, &Default::default(), |_| {})
            .await
    }

    /// Downloads, asserts that the weights are right, and gives the offsets of all requests so far.
    async fn offsets_of_download(&self) -> Vec<usize> {
        self.download().await.unwrap();
        let weights = std::fs::read_to_string(self.path(WEIGHTS_FILE)).unwrap();
        assert_eq!(weights, CONTENT);
        assert!(!self.path(WEIGHTS_PART).exists());
        let requests = self.requests.lock();
        requests.iter().map(|request| request.offset).collect()
    }

    /// Damages the weights without a change to their size, and gives the open file.
    fn damage_weights(&self) -> std::fs::File {
        self.write(WEIGHTS_FILE, &CONTENT.to_uppercase());
        let path = self.path(WEIGHTS_FILE);
        std::fs::File::options().write(true).open(path).unwrap()
    }
}

async fn read_request(stream: &mut TcpStream) -> Fetch {
    let mut lines = BufReader::new(stream).lines();
    let first_line = lines.next_line().await.unwrap().unwrap();
    let path = first_line.split(' ').nth(1).unwrap().to_owned();
    let mut offset = 0;
    while let Some(line) = lines.next_line().await.unwrap()
        && !line.is_empty()
    {
        if let Some(range) = line.strip_prefix("range: bytes=") {
            offset = range.trim_end_matches('-').parse().unwrap();
        }
    }
    Fetch { path, offset }
}

fn response(status: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

/// Answers as a mirror should.
fn faithfully(request: &Fetch) -> String {
    let offset = request.offset;
    if offset == 0 {
        return response("200 OK", CONTENT);
    }
    let status = format!("206 Partial Content\r\ncontent-range: bytes {offset}-25/26");
    response(&status, &CONTENT[offset..])
}

/// Breaks off each answer after ten bytes of its body.
fn with_cuts(request: &Fetch) -> String {
    let mut answer = faithfully(request);
    let withheld = (CONTENT.len() - request.offset).saturating_sub(10);
    answer.truncate(answer.len() - withheld);
    answer
}

#[tokio::test]
async fn a_file_comes_from_the_pinned_commit() {
    let rig = Rig::new(faithfully).await;
    assert_eq!(rig.offsets_of_download().await, [0]);
    assert_eq!(
        rig.requests.lock()[0].path,
        "/sentence-transformers/tiny/resolve/c0ffee/model.safetensors"
    );
}

#[tokio::test]
async fn a_mirror_may_have_only_the_main_branch() {
    let rig = Rig::new(|request| {
        if request.path.contains("/main/") {
            faithfully(request)
        } else {
            response("404 Not Found", "")
        }
    })
    .await;
    assert_eq!(rig.offsets_of_download().await, [0, 0]);
}

#[tokio::test]
async fn a_cut_download_resumes() {
    let rig = Rig::new(with_cuts).await;
    assert_eq!(rig.offsets_of_download().await, [0, 10, 20]);
}

#[tokio::test]
async fn a_cut_body_without_a_length_resumes() {
    let rig = Rig::new(|request| with_cuts(request).replace("content-length", "x-length")).await;
    assert_eq!(rig.offsets_of_download().await, [0, 10, 20]);
}

#[tokio::test]
async fn a_failed_download_keeps_what_has_arrived() {
    let rig = Rig::new(|request| match request.offset {
        0 => with_cuts(request),
        _ => response("503 Service Unavailable", r#"{"error":"back at noon"}"#),
    })
    .await;
    let error = rig.download().await.unwrap_err().to_string();
    assert!(error.ends_with("Unavailable: back at noon"), "{error}");
    let kept = std::fs::read_to_string(rig.path(WEIGHTS_PART)).unwrap();
    assert_eq!(kept, CONTENT[..10]);
}

#[tokio::test]
async fn an_earlier_part_is_continued() {
    let rig = Rig::new(faithfully).await;
    rig.write(WEIGHTS_PART, &CONTENT[..7]);
    assert_eq!(rig.offsets_of_download().await, [7]);
}

#[tokio::test]
async fn a_damaged_part_is_dropped() {
    let rig = Rig::new(faithfully).await;
    rig.write(WEIGHTS_PART, "???");
    assert_eq!(rig.offsets_of_download().await, [3, 0]);
}

#[tokio::test]
async fn a_mirror_may_ignore_ranges() {
    let rig = Rig::new(|_| response("200 OK", CONTENT)).await;
    rig.write(WEIGHTS_PART, &CONTENT[..7]);
    assert_eq!(rig.offsets_of_download().await, [7]);
}

#[tokio::test]
async fn a_mirror_may_refuse_ranges() {
    let rig = Rig::new(|request| match request.offset {
        0 => faithfully(request),
        _ => response("416 Range Not Satisfiable", ""),
    })
    .await;
    rig.write(WEIGHTS_PART, &CONTENT[..7]);
    assert_eq!(rig.offsets_of_download().await, [7, 0]);
}

#[tokio::test]
async fn sound_files_of_an_earlier_release_are_left_alone() {
    let rig = Rig::new(faithfully).await;
    rig.write(WEIGHTS_FILE, CONTENT);
    let modified = || {
        rig.path(WEIGHTS_FILE)
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let modified_before = modified();
    assert!(rig.offsets_of_download().await.is_empty());
    assert_eq!(modified(), modified_before, "cached vectors depend on it");
}

#[tokio::test]
async fn a_file_that_was_damaged_after_its_check_is_fetched_again() {
    let rig = Rig::new(faithfully).await;
    rig.download().await.unwrap();
    let weights = rig.damage_weights();
    weights.set_modified(std::time::UNIX_EPOCH).unwrap();
    drop(weights);
    assert_eq!(rig.offsets_of_download().await, [0, 0]);
}

#[tokio::test]
async fn damage_that_keeps_the_time_of_change_is_found_on_distrust() {
    let rig = Rig::new(faithfully).await;
    rig.download().await.unwrap();
    let modified = rig.path(WEIGHTS_FILE).metadata().unwrap().modified();
    rig.damage_weights()
        .set_modified(modified.unwrap())
        .unwrap();
    MODEL.distrust(rig.folder.path());
    assert_eq!(rig.offsets_of_download().await, [0, 0]);
}

#[tokio::test]
async fn a_cached_model_is_used_offline() {
    let mut rig = Rig::new(faithfully).await;
    rig.hub = Hub::Offline;
    rig.write(WEIGHTS_FILE, CONTENT);
    rig.download().await.unwrap();
}
