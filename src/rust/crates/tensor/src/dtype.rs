//! Element types as users see them, and the register types that kernels work in.

use std::fmt;

use crate::scalar::{Int, Real, narrow};

/// A register type. `B8` and `B16` are raw bits on their way to or from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    B8,
    B16,
    I32,
    I64,
    F32,
    F64,
}

impl Lane {
    pub const ALL: [Lane; 6] = [Lane::B8, Lane::B16, Lane::I32, Lane::I64, Lane::F32, Lane::F64];

    pub const fn size(self) -> usize {
        match self {
            Lane::B8 => 1,
            Lane::B16 => 2,
            Lane::I32 | Lane::F32 => 4,
            Lane::I64 | Lane::F64 => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    F32,
    F64,
    I32,
    I64,
    /// One byte in memory: 0, 1, or 0x80 for NA. In registers it is R's logical.
    Bool,
    F16,
    BF16,
    I8,
    I16,
    U8,
    U16,
    U32,
    U64,
}

impl DType {
    pub const ALL: [DType; 13] = {
        use DType::*;
        [F32, F64, I32, I64, Bool, F16, BF16, I8, I16, U8, U16, U32, U64]
    };

    pub fn name(self) -> &'static str {
        match self {
            DType::F32 => "float32",
            DType::F64 => "float64",
            DType::I32 => "int32",
            DType::I64 => "int64",
            DType::Bool => "bool",
            DType::F16 => "float16",
            DType::BF16 => "bfloat16",
            DType::I8 => "int8",
            DType::I16 => "int16",
            DType::U8 => "uint8",
            DType::U16 => "uint16",
            DType::U32 => "uint32",
            DType::U64 => "uint64",
        }
    }

    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// The lane that holds this type's bits as they lie in memory.
    pub fn stored(self) -> Lane {
        match self {
            DType::Bool | DType::I8 | DType::U8 => Lane::B8,
            DType::F16 | DType::BF16 | DType::I16 | DType::U16 => Lane::B16,
            DType::I32 | DType::U32 => Lane::I32,
            DType::I64 | DType::U64 => Lane::I64,
            DType::F32 => Lane::F32,
            DType::F64 => Lane::F64,
        }
    }

    pub fn size(self) -> usize {
        self.stored().size()
    }

    /// The type that arithmetic sees. It is one of the five that *compute natively*: float32,
    /// float64, int32, int64 and bool.
    pub fn widened(self) -> DType {
        match self {
            DType::F16 | DType::BF16 => DType::F32,
            DType::I8 | DType::I16 | DType::U8 | DType::U16 => DType::I32,
            DType::U32 => DType::I64,
            DType::U64 => DType::F64,
            native => native,
        }
    }

    /// The lane that holds this type's values once loaded.
    pub fn lane(self) -> Lane {
        match self.widened() {
            DType::Bool => Lane::I32,
            native => native.stored(),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, DType::F32 | DType::F64 | DType::F16 | DType::BF16)
    }

    /// The range of an integer type that has no NA.
    pub fn bounds(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self {
            DType::I8 | DType::I16 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

/// One value of a lane, in the low bytes of `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub lane: Lane,
    pub bits: u64,
}

impl Scalar {
    /// Converts `value` to `lane`, which is not one of raw bits. NaN becomes an integer's NA. The
    /// caller checks the range.
    pub fn new(value: f64, lane: Lane) -> Scalar {
        match lane {
            Lane::F64 => value.into(),
            Lane::F32 => narrow(value).into(),
            Lane::I64 if value.is_nan() => i64::NA.into(),
            Lane::I64 => (value as i64).into(),
            _ if value.is_nan() => i32::NA.into(),
            _ => (value as i32).into(),
        }
    }

    pub fn na(lane: Lane) -> Scalar {
        Scalar::new(f64::NA, lane)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lane {
            lane if *self == Scalar::na(lane) => f.write_str("NA"),
            Lane::F32 => write!(f, "{:?}", f32::from_bits(self.bits as u32)),
            Lane::F64 => write!(f, "{:?}", f64::from_bits(self.bits)),
            Lane::I64 => write!(f, "{}", self.bits as i64),
            _ => write!(f, "{}", self.bits as i32),
        }
    }
}

macro_rules! scalar_from {
    ($($type:ty => $lane:ident, $bits:expr;)*) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Scalar {
                Scalar { lane: Lane::$lane, bits: $bits(value).into() }
            }
        }
    )*};
}

scalar_from! {
    f32 => F32, f32::to_bits;
    f64 => F64, f64::to_bits;
    i32 => I32, i32::cast_unsigned;
    i64 => I64, i64::cast_unsigned;
}
