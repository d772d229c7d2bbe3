//! Runs plain loops with the widest vector instructions that this processor has.

use rten_simd::{Isa, SimdOp};

/// Runs `work`, compiled for the widest instruction set that is available.
///
/// It is compiled once for each set, so it and all that it calls must be `#[inline(always)]`.
#[inline(always)]
pub fn with_simd<T>(work: impl FnOnce() -> T) -> T {
    struct Work<F>(F);

    impl<T, F: FnOnce() -> T> SimdOp for Work<F> {
        type Output = T;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> T {
            self.0()
        }
    }

    Work(work).dispatch()
}
