//! The vector instruction sets that kernels are compiled for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// What every machine of the target has. On 64-bit Arm that includes NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// An instruction set that this machine supports. Only [`Simd::available`] makes one, so holding it
/// proves that its instructions are safe to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(pub(crate) Level);

impl Simd {
    /// The instruction sets that this machine supports, from the widest to the baseline.
    pub fn available() -> Vec<Simd> {
        let mut levels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") {
                if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                    levels.push(Simd(Level::Avx512));
                }
                levels.push(Simd(Level::Avx2));
            }
        }
        levels.push(Simd(Level::Baseline));
        levels
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The width of a vector register.
    pub fn bits(self) -> usize {
        self.describe().1
    }

    fn describe(self) -> (&'static str, usize) {
        match self.0 {
            Level::Baseline if cfg!(target_arch = "aarch64") => ("neon", 128),
            Level::Baseline => ("portable", 128),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => ("avx2", 256),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => ("avx512", 512),
        }
    }
}
