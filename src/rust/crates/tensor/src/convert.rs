//! Conversions between dtypes, spelled as steps of a program. Back ends only move bits.

use crate::{Builder, DType, Instr, Lane, Op, Reg, Scalar};

fn decoder(dtype: DType) -> Option<Op> {
    match dtype {
        DType::Bool => Some(Op::FromBool),
        DType::F16 => Some(Op::FromF16),
        DType::BF16 => Some(Op::FromBF16),
        DType::I8 | DType::I16 => Some(Op::FromSigned),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => Some(Op::FromUnsigned),
        DType::F32 | DType::F64 | DType::I32 | DType::I64 => None,
    }
}

impl Builder {
    /// Reads an input of `dtype` as a value of `dtype.widened()`.
    pub fn load(&mut self, input: usize, dtype: DType) -> Reg {
        let bits = self.input(input, dtype.stored());
        self.decode(bits, dtype)
    }

    /// The value of `dtype.widened()` that the stored bits of a `dtype` stand for.
    pub fn decode(&mut self, bits: Reg, dtype: DType) -> Reg {
        decoder(dtype).map_or(bits, |op| self.apply(op, &[bits]))
    }

    /// Converts a value between two of the types that compute natively.
    pub fn cast(&mut self, value: Reg, from: DType, to: DType) -> Reg {
        let op = match to {
            _ if from == to => return value,
            DType::I32 if from == DType::Bool => return value,
            DType::Bool => Op::ToBool,
            DType::I32 => Op::ToI32,
            DType::F32 => Op::ToF32,
            DType::F64 => Op::ToF64,
            _ => match self.undecoded(value, DType::U64) {
                // uint64 widens to float64, which would round what int64 can hold.
                Some(bits) => return self.apply(Op::Resign, &[bits]),
                None => Op::ToI64,
            },
        };
        self.apply(op, &[value])
    }

    /// The bits to store for a value of the native type `from` in an array of `to`.
    pub fn store(&mut self, value: Reg, from: DType, to: DType) -> Reg {
        if let Some(bits) = self.undecoded(value, to) {
            return bits;
        }
        match to {
            DType::F32 | DType::F64 | DType::I32 | DType::I64 => self.cast(value, from, to),
            DType::Bool => {
                let value = self.cast(value, from, to);
                self.apply(Op::PackBool, &[value])
            }
            DType::F16 | DType::BF16 => {
                let mut value = value;
                if from != DType::F32 {
                    value = self.cast(value, from, DType::F64);
                    value = self.apply(Op::RoundToOdd, &[value]);
                }
                self.apply(if to == DType::F16 { Op::ToF16 } else { Op::ToBF16 }, &[value])
            }
            DType::U64 if from.is_float() => {
                let value = self.cast(value, from, DType::F64);
                self.apply(Op::ToU64, &[value])
            }
            _ => self.store_bounded(value, from, to),
        }
    }

    fn store_bounded(&mut self, value: Reg, from: DType, to: DType) -> Reg {
        let (low, high) = to.bounds().expect("an integer type without NA");
        let via = if to.size() < 4 { DType::I32 } else { DType::I64 };
        let value = self.cast(value, from, via);
        let [low, high] = [low, high].map(|end| self.scalar(Scalar::new(end as f64, via.lane())));
        let value = self.apply(Op::Bounded, &[value, low, high]);
        match to.stored() {
            Lane::B8 => self.apply(Op::Low8, &[value]),
            Lane::B16 => self.apply(Op::Low16, &[value]),
            Lane::I32 => self.apply(Op::Low32, &[value]),
            _ => value,
        }
    }

    /// If `value` was just decoded from the stored bits of a `dtype`, returns those bits.
    fn undecoded(&self, value: Reg, dtype: DType) -> Option<Reg> {
        let Instr::Apply(op, args) = &self.steps[value].instr else { return None };
        let same = Some(*op) == decoder(dtype) && self.steps[args[0]].lane == dtype.stored();
        same.then_some(args[0])
    }
}
