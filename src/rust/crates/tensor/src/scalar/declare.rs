//! The machinery behind the op table.

use crate::{Lane, Op};

/// The Rust type of a lane.
pub trait Element: Copy + Default + 'static {
    const LANE: Lane;
}

macro_rules! elements {
    ($($type:ty => $lane:ident),*) => {$(
        impl Element for $type {
            const LANE: Lane = Lane::$lane;
        }
    )*};
}

elements!(u8 => B8, u16 => B16, i32 => I32, i64 => I64, f32 => F32, f64 => F64);

/// How a CPU kernel is being compiled.
pub trait Mode {
    /// The instruction set has fused multiply-add. Only approximations may depend on this.
    const FMA: bool;
    /// Whether this is the second run of a tile, after an op raised [`RETRY`](crate::flag::RETRY).
    const CAREFUL: bool;
}

/// The mode of code that is compiled only once, and runs on one value at a time.
pub(super) struct Portable;

impl Mode for Portable {
    const FMA: bool = false;
    const CAREFUL: bool = true;
}

/// The body of one row. Arguments that the row lacks are `u8` and unused.
pub trait ScalarFn {
    const OP: Op;
    const ARITY: usize;
    type A: Element;
    type B: Element;
    type C: Element;
    type Out: Element;

    /// The value, and the flags raised.
    fn call<M: Mode>(a: Self::A, b: Self::B, c: Self::C) -> (Self::Out, u32);
}

/// Receives a row's body as a type, so that a back end can compile a loop around it.
pub trait Visitor {
    type Output;

    fn visit<F: ScalarFn>(self) -> Self::Output;
}

/// One op on one lane.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub args: &'static [Lane],
    pub result: Lane,
    /// A CUDA C expression of `a`, `b`, `c` and `flags`, where `T` is the type of `a`.
    pub cuda: &'static str,
}

/// Lets a row's body give either a value or a value with flags.
pub trait Outcome<T> {
    fn split(self) -> (T, u32);
}

impl<T: Element> Outcome<T> for T {
    #[inline(always)]
    fn split(self) -> (T, u32) {
        (self, 0)
    }
}

impl<T: Element> Outcome<T> for (T, u32) {
    #[inline(always)]
    fn split(self) -> (T, u32) {
        self
    }
}

/// Defines [`Op`] from the table. See `table.rs` for the form of an entry.
macro_rules! scalar_ops {
    ($(
        $(#[$doc:meta])*
        $op:ident $name:literal cost $cost:literal {
            $($types:tt $args:tt -> $out:ty = $cpu:expr, $cuda:literal;)+
        } $(=> $slopes:tt)?
    )*) => {
        /// An operation on single elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[$doc])* $op,)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$op),*];

            /// R's name for the op, where it has one.
            pub fn name(self) -> &'static str {
                match self { $(Op::$op => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Op> {
                match name { $($name => Some(Op::$op),)* _ => None }
            }

            /// Rough work for one element, where an addition is 1.
            pub fn cost(self) -> usize {
                match self { $(Op::$op => $cost,)* }
            }

            /// The derivative by each argument, if the table has them.
            pub(super) fn slopes(self) -> Option<Vec<Formula>> {
                use Op::*;
                match self { $($op => scalar_ops!(@slopes $($slopes)?),)* }
            }

            /// The row whose first argument is of `lane`.
            pub fn row(self, lane: Lane) -> Option<Row> {
                match self {
                    $(Op::$op => { $(scalar_ops!(@row lane $types $args $out, $cuda);)+ })*
                }
                None
            }

            /// Hands the body of that row to `visitor`.
            pub fn visit<V: Visitor>(self, lane: Lane, visitor: V) -> Option<V::Output> {
                match self {
                    $(Op::$op => { $(scalar_ops!(@visit lane visitor $op $types $args $out, $cpu);)+ })*
                }
                None
            }
        }
    };

    (@slopes) => { None };
    (@slopes [$($slope:expr),+]) => { Some(vec![$(Formula::from($slope)),+]) };
    (@slopes ($all:expr)) => { Some($all.into()) };

    (@row $lane:ident [$($type:ty),+] $args:tt $out:ty, $cuda:literal) => {$(
        if $lane == <$type>::LANE {
            type T = $type;
            return Some(Row { args: scalar_ops!(@lanes $args), result: <$out>::LANE, cuda: $cuda });
        }
    )+};

    (@lanes ($($arg:ident: $type:ty),+)) => { &[$(<$type>::LANE),+] };

    (@visit $lane:ident $visitor:ident $op:ident [$($type:ty),+] $args:tt $out:ty, $cpu:expr) => {$(
        if $lane == <$type>::LANE {
            type T = $type;
            struct Body;
            scalar_ops!(@pad $op $args $out, $cpu);
            return Some($visitor.visit::<Body>());
        }
    )+};

    (@pad $op:ident ($a:ident: $A:ty) $($rest:tt)*) => {
        scalar_ops!(@body $op 1 ($a: $A, _b: u8, _c: u8) $($rest)*);
    };
    (@pad $op:ident ($a:ident: $A:ty, $b:ident: $B:ty) $($rest:tt)*) => {
        scalar_ops!(@body $op 2 ($a: $A, $b: $B, _c: u8) $($rest)*);
    };
    (@pad $op:ident $($rest:tt)*) => {
        scalar_ops!(@body $op 3 $($rest)*);
    };

    (@body $op:ident $arity:literal ($a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty) $out:ty, $cpu:expr) => {
        impl ScalarFn for Body {
            const OP: Op = Op::$op;
            const ARITY: usize = $arity;
            type A = $A;
            type B = $B;
            type C = $C;
            type Out = $out;

            #[inline(always)]
            fn call<M: Mode>($a: $A, $b: $B, $c: $C) -> ($out, u32) {
                Outcome::<$out>::split($cpu)
            }
        }
    };
}

pub(super) use scalar_ops;
