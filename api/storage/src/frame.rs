//! Checksummed frames: a length, a CRC-32C and a payload.
//!
//! The checksum starts from a seed that the store derives from where the frame belongs, so that a
//! whole frame in the wrong place fails just as a damaged one does.

/// The bytes before each payload.
pub const HEADER_LEN: usize = 8;

/// Why some bytes are not a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// There are fewer bytes than the frame's length asks for.
    #[error("a frame is cut short")]
    CutShort,
    /// The bytes are not the ones that were written here.
    #[error("a frame fails its checksum")]
    Checksum,
}

/// A seed for the frame at `position` in the file numbered `file`.
pub fn seed(file: u64, position: u64) -> u32 {
    crc32c::crc32c(&(u128::from(file) << 64 | u128::from(position)).to_le_bytes())
}

/// Appends a frame whose payload, of less than 4 GiB, is whatever `fill` appends.
pub fn append<T>(out: &mut Vec<u8>, seed: u32, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_LEN]);
    let result = fill(out);
    seal(&mut out[start..], seed);
    result
}

/// Fills in the first [`HEADER_LEN`] bytes of `frame` for the payload that follows them.
///
/// # Panics
/// If there is no room for the header, or the payload has 4 GiB or more.
pub fn seal(frame: &mut [u8], seed: u32) {
    let (header, payload) = frame.split_at_mut(HEADER_LEN);
    assert!(u32::try_from(payload.len()).is_ok(), "a frame of 4 GiB could never be read back");
    header[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&checksum(seed, payload).to_le_bytes());
}

/// The length, header included, that the frame at the start of `bytes` claims. Nothing has
/// verified it yet, so bound it before allocating.
pub fn claimed_len(bytes: &[u8]) -> Result<usize, FrameError> {
    let length = bytes.first_chunk().ok_or(FrameError::CutShort)?;
    Ok((u32::from_le_bytes(*length) as usize).saturating_add(HEADER_LEN))
}

/// Verifies the frame at the start of `bytes`, and returns its payload and what follows it.
pub fn split(bytes: &[u8], seed: u32) -> Result<(&[u8], &[u8]), FrameError> {
    let (frame, rest) = bytes.split_at_checked(claimed_len(bytes)?).ok_or(FrameError::CutShort)?;
    let (header, payload) = frame.split_at(HEADER_LEN);
    if header[4..] != checksum(seed, payload).to_le_bytes() {
        return Err(FrameError::Checksum);
    }
    Ok((payload, rest))
}

/// Never 0 for an empty payload, so that a run of zeros is no frame under any seed.
fn checksum(seed: u32, payload: &[u8]) -> u32 {
    match payload.len() {
        0 => seed | 1,
        len => crc32c::crc32c_append(seed ^ len as u32, payload),
    }
}
