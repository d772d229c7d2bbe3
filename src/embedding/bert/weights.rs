//! Reads parts of a safetensors file, without holding the rest in memory.
//!
//! The file is the length of its header in 8 bytes, the header in JSON, and then the tensors.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::error::ModelError;
use crate::base::files::AtPath;

/// An open safetensors file. All its methods block.
pub struct Weights {
    path: PathBuf,
    file: Mutex<File>,
    metadata: Metadata,
    /// The offset of the first tensor in the file.
    data_start: u64,
}

impl Weights {
    /// Opens the file, and reads its header.
    pub fn open(path: &Path) -> Result<Self, ModelError> {
        let mut file = File::open(path).at(path)?;
        let mut header_length = [0; 8];
        file.read_exact(&mut header_length).at(path)?;
        let header_length = u64::from_le_bytes(header_length);
        let header = BufReader::new((&file).take(header_length));
        let metadata = serde_json::from_reader(header)
            .map_err(|error| ModelError::Unsupported(format!("model.safetensors: {error}")))?;
        Ok(Self {
            path: path.to_owned(),
            file: Mutex::new(file),
            metadata,
            data_start: header_length.saturating_add(8),
        })
    }

    /// Reads a whole tensor, which must be of `f32` or `bf16` and have this `shape`.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let mut values = Vec::new();
        self.append_rows(name, shape, 0..shape[0], &mut values)?;
        Ok(values)
    }

    /// Appends some `rows` of a tensor to `values`. `shape` is that of the whole tensor.
    pub fn append_rows(
        &self,
        name: &str,
        shape: &[usize],
        rows: Range<usize>,
        values: &mut Vec<f32>,
    ) -> Result<(), ModelError> {
        let info = self.metadata.info(name).filter(|info| {
            matches!(info.dtype, Dtype::F32 | Dtype::BF16)
                && info.shape == shape
                && rows.end <= shape[0]
        });
        let Some(info) = info else {
            let reason = format!("it has no f32 or bf16 tensor {name} of shape {shape:?}");
            return Err(ModelError::Unsupported(reason));
        };
        let (tensor_start, _) = info.data_offsets;
        let row_bytes = shape[1..].iter().product::<usize>() * info.dtype.bitsize() / 8;
        let offset = self.data_start + (tensor_start + rows.start * row_bytes) as u64;

        let mut bytes = vec![0; rows.len() * row_bytes];
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(offset)).at(&self.path)?;
        file.read_exact(&mut bytes).at(&self.path)?;
        if info.dtype == Dtype::BF16 {
            // A `bf16` is the upper half of an `f32`.
            let (halves, _) = bytes.as_chunks();
            values.extend(
                halves
                    .iter()
                    .map(|&[low, high]| f32::from_le_bytes([0, 0, low, high])),
            );
        } else {
            let (floats, _) = bytes.as_chunks();
            values.extend(floats.iter().map(|&float| f32::from_le_bytes(float)));
        }
        Ok(())
    }
}
