//! Reads parts of a safetensors file, without holding the rest.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::ModelError;
use crate::base::files::AtPath;

pub struct Weights {
    path: PathBuf,
    file: Mutex<File>,
    metadata: Metadata,
    data_start: u64,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self, ModelError> {
        let mut file = File::open(path).at(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length).at(path)?;
        let length = u64::from_le_bytes(length);
        let metadata = serde_json::from_reader(std::io::BufReader::new((&file).take(length)))
            .map_err(|error| ModelError::Unsupported(format!("model.safetensors: {error}")))?;
        Ok(Self {
            path: path.to_owned(),
            file: Mutex::new(file),
            metadata,
            data_start: length.saturating_add(8),
        })
    }

    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let mut values = Vec::new();
        self.rows(name, shape, 0..shape[0], &mut values)?;
        Ok(values)
    }

    /// Appends to `values`.
    pub fn rows(
        &self,
        name: &str,
        shape: &[usize],
        rows: Range<usize>,
        values: &mut Vec<f32>,
    ) -> Result<(), ModelError> {
        let info = self
            .metadata
            .info(name)
            .filter(|info| info.dtype == Dtype::F32 && info.shape == shape && rows.end <= shape[0]);
        let info = info.ok_or_else(|| {
            ModelError::Unsupported(format!("it has no 32-bit tensor {name} of shape {shape:?}"))
        })?;
        let row_bytes = shape[1..].iter().product::<usize>() * size_of::<f32>();
        let mut bytes = vec![0; rows.len() * row_bytes];
        let mut file = self.file.lock();
        let start = SeekFrom::Start(
            self.data_start + (info.data_offsets.0 + rows.start * row_bytes) as u64,
        );
        file.seek(start)
            .and_then(|_| file.read_exact(&mut bytes))
            .at(&self.path)?;
        values.extend(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|value| f32::from_le_bytes(*value)),
        );
        Ok(())
    }
}
