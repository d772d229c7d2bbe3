//! Runs plain loops with the widest vector instructions that this processor has.

use rten_simd::{Isa, SimdOp};

/// `work` is compiled once per instruction set, so it and all that it calls must be `#[inline(always)]`.
#[inline(always)]
pub fn widest<T>(work: impl FnOnce() -> T) -> T {
    struct Plain<F>(F);

    impl<T, F: FnOnce() -> T> SimdOp for Plain<F> {
        type Output = T;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> T {
            self.0()
        }
    }

    Plain(work).dispatch()
}
