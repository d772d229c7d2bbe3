//! The built-in models, and how a folder comes to hold a sound copy of one.

use std::fs::TryLockError;
use std::path::Path;
use std::time::Duration;

use reqwest::StatusCode;
use url::Url;

use super::bert::{FILES, WEIGHTS_FILE};
use super::error::EmbeddingError;
use super::integrity::ModelFile;
use super::transfer;
use crate::base::net::Network;
use crate::base::{blocking, files};

const HUGGING_FACE: &str = "https://huggingface.co";
const OFFLINE_VARIABLE: &str = "HF_HUB_OFFLINE";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A model that the router knows how to download.
#[derive(Debug, PartialEq)]
pub struct BuiltInModel {
    pub publisher: &'static str,
    pub name: &'static str,
    /// The commit of its repository that has these files.
    pub commit: &'static str,
    /// The size and the SHA-256 of each of [`FILES`].
    pub contents: [(u64, &'static str); 3],
}

pub const ENGLISH: BuiltInModel = BuiltInModel {
    publisher: "sentence-transformers",
    name: "all-MiniLM-L6-v2",
    commit: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    contents: [
        (
            612,
            "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
        ),
        (
            466_247,
            "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        ),
        (
            90_868_376,
            "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        ),
    ],
};

pub const MULTILINGUAL: BuiltInModel = BuiltInModel {
    publisher: "ibm-granite",
    name: "granite-embedding-107m-multilingual",
    commit: "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    contents: [
        (
            697,
            "aa3b6a5d1d6efeacdb844fb8ba773556463af2195003ad5e70a6f014d11be9cf",
        ),
        (
            9_081_382,
            "7fc9e475f2ac473f070052d92b0c46ec2b91d9cd672935feb6fd837a65d33f78",
        ),
        (
            214_000_232,
            "ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283",
        ),
    ],
};

/// The multilingual model of version 0.1.0, which a config may name.
pub const FORMER_MULTILINGUAL: BuiltInModel = BuiltInModel {
    publisher: "sentence-transformers",
    name: "paraphrase-multilingual-MiniLM-L12-v2",
    commit: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    contents: [
        (
            645,
            "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
        ),
        (
            9_081_518,
            "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        ),
        (
            470_641_600,
            "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        ),
    ],
};

/// Where models are downloaded from.
#[derive(Debug, Clone, PartialEq)]
pub enum Hub {
    HuggingFace,
    Mirror(String),
    /// `HF_HUB_OFFLINE` forbids downloads.
    Offline,
}

impl Hub {
    /// Chooses `mirror` or else Hugging Face, unless this process has `HF_HUB_OFFLINE` switched on.
    pub fn new(mirror: Option<&str>) -> Self {
        let offline = std::env::var(OFFLINE_VARIABLE).unwrap_or_default();
        if ["1", "on", "true", "yes"].contains(&offline.to_lowercase().as_str()) {
            return Self::Offline;
        }
        match mirror {
            Some(mirror) => Self::Mirror(mirror.trim_end_matches('/').to_owned()),
            None => Self::HuggingFace,
        }
    }
}

/// Whether `folder` has all files of a model. It does not check their contents.
pub fn is_complete(folder: &Path) -> bool {
    FILES.iter().all(|name| folder.join(name).is_file())
}

impl BuiltInModel {
    /// Gives the size of the file of weights.
    pub fn weight_bytes(&self) -> u64 {
        let [_config, _tokenizer, (bytes, _digest)] = self.contents;
        bytes
    }

    /// Downloads the files that are missing from `folder` or damaged. Sound ones are left alone.
    ///
    /// `on_progress` gets the share of the weights that has arrived, in percent.
    pub async fn download(
        &self,
        folder: &Path,
        hub: &Hub,
        network: &Network,
        on_progress: impl Fn(u8),
    ) -> Result<(), EmbeddingError> {
        for file in self.files_in(folder) {
            if is_sound(&file).await {
                continue;
            }
            let base = match hub {
                Hub::HuggingFace => HUGGING_FACE,
                Hub::Mirror(mirror) => mirror,
                Hub::Offline => return Err(EmbeddingError::Offline(file.path)),
            };
            on_progress(0);
            // All homes share the folder, so another daemon may be downloading this very file.
            let lock = files::lock_file(&folder.join(".lock"))?;
            while let Err(TryLockError::WouldBlock) = lock.try_lock() {
                tokio::time::sleep(LOCK_POLL_INTERVAL).await;
            }
            if !is_sound(&file).await {
                self.download_file(base, network, &file, &on_progress)
                    .await?;
            }
        }
        Ok(())
    }

    /// Makes the next [`Self::download`] read each file in `folder` again. Blocks.
    pub fn distrust(&self, folder: &Path) {
        for file in self.files_in(folder) {
            file.forget_check();
        }
    }

    fn files_in(&self, folder: &Path) -> Vec<ModelFile> {
        let mut files = Vec::new();
        for (name, (bytes, digest)) in FILES.into_iter().zip(self.contents) {
            files.push(ModelFile {
                name,
                path: folder.join(name),
                bytes,
                digest,
            });
        }
        files
    }

    /// Downloads one file from the pinned commit.
    ///
    /// A mirror may have only the branch `main`, which will do as long as the digest is right.
    async fn download_file(
        &self,
        base: &str,
        network: &Network,
        file: &ModelFile,
        on_progress: &impl Fn(u8),
    ) -> Result<(), EmbeddingError> {
        let report = |bytes: u64| {
            if file.name == WEIGHTS_FILE {
                on_progress((bytes * 100 / file.bytes) as u8);
            }
        };
        let url_at = |revision: &str| {
            let repository = format!("{base}/{}/{}", self.publisher, self.name);
            Url::parse(&format!("{repository}/resolve/{revision}/{}", file.name))
                .map_err(|_| EmbeddingError::BadUrl("search.mirror or HF_ENDPOINT"))
        };
        match transfer::fetch(&url_at(self.commit)?, network, file, &report).await {
            Err(EmbeddingError::Refused {
                status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN,
                ..
            }) => transfer::fetch(&url_at("main")?, network, file, &report).await,
            outcome => outcome,
        }
    }
}

async fn is_sound(file: &ModelFile) -> bool {
    let file = file.clone();
    blocking(move || file.is_sound()).await
}
