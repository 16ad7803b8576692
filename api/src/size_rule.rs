//! The one rule for how large a FlowFile is: attributes + content + framing.

use crate::Attributes;

/// The limits that every FlowFile on a node keeps to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SizeLimits {
    /// The most bytes in all attribute names and values of one FlowFile.
    pub attributes: u64,
    /// The most bytes of attributes, content and framing together.
    pub total: Option<u64>,
    /// Where that limit comes from: its setting, or the volume or quota that is smaller.
    pub total_setting: &'static str,
}

/// A FlowFile over a limit. Trying again cannot help.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{what} {size} bytes, over the limit of {limit} bytes ({setting})")]
pub struct TooLarge {
    /// What was measured, as the start of a sentence that goes on with the size.
    pub what: &'static str,
    /// The size, or as much of it as had been seen when the limit was passed.
    pub size: u64,
    /// The limit that was passed.
    pub limit: u64,
    /// The setting that the limit comes from.
    pub setting: &'static str,
}

impl Default for SizeLimits {
    fn default() -> Self {
        Self { attributes: 16 << 20, total: None, total_setting: Self::TOTAL_SETTING }
    }
}

impl SizeLimits {
    /// The setting for [`attributes`](Self::attributes).
    pub const ATTRIBUTES_SETTING: &str = "stoplog.flowfile.max.attributes.size";
    /// The setting for [`total`](Self::total).
    pub const TOTAL_SETTING: &str = "stoplog.flowfile.max.size";
    /// Framing counted once for a FlowFile: the fixed fields of a FlowFile v3 package.
    pub const FLOWFILE_FRAMING: u64 = 17;
    /// Framing counted for each attribute: its two lengths in such a package.
    pub const ATTRIBUTE_FRAMING: u64 = 4;

    /// Lowers the limit on the total to `limit`, which comes from `setting`, unless it is lower.
    #[must_use]
    pub fn at_most(self, limit: u64, setting: &'static str) -> Self {
        match self.total {
            Some(total) if total <= limit => self,
            _ => Self { total: Some(limit), total_setting: setting, ..self },
        }
    }

    /// Judges a FlowFile with these attributes and `content` bytes of content.
    #[inline]
    pub fn check(&self, attributes: &Attributes, content: u64) -> Result<(), TooLarge> {
        // The heap bounds both the number and the bytes of the attributes, with no need to count.
        let heap = attributes.heap_size() as u64;
        if self.check_sizes(heap, heap, content).is_ok() {
            return Ok(());
        }
        self.check_sizes(attributes.iter().count() as u64, attributes.size(), content)
    }

    /// Judges a FlowFile by its sizes alone, so that one can be refused before it is read.
    #[inline]
    pub fn check_sizes(&self, count: u64, attributes: u64, content: u64) -> Result<(), TooLarge> {
        if attributes > self.attributes {
            let (what, setting) = ("the FlowFile's attributes take", Self::ATTRIBUTES_SETTING);
            return Err(TooLarge { what, size: attributes, limit: self.attributes, setting });
        }
        let size = (count.saturating_mul(Self::ATTRIBUTE_FRAMING))
            .saturating_add(Self::FLOWFILE_FRAMING)
            .saturating_add(attributes)
            .saturating_add(content);
        match self.total {
            Some(limit) if size > limit => {
                let what = "the FlowFile's attributes, content and framing take";
                Err(TooLarge { what, size, limit, setting: self.total_setting })
            }
            _ => Ok(()),
        }
    }
}
