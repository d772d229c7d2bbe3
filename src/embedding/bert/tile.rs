//! What all kernels assume of their operands.

/// The side of a tile, a square block of weights. A matrix must consist of whole tiles.
pub const TILE: usize = 16;
/// The highest value of a quantized input. The lowest is 0.
pub const MAX_INPUT: u8 = u8::MAX;
