//! Division of exact numbers that rounds, where Arrow's cuts.

use datafusion::arrow::datatypes::ArrowNativeTypeOp;

/// `dividend * factor / divisor`, with a half rounded away from zero. `None` on overflow or division by zero.
pub fn rounded_quotient<T: ArrowNativeTypeOp>(dividend: T, factor: T, divisor: T) -> Option<T> {
    let dividend = dividend.mul_checked(factor).ok()?;
    let quotient = dividend.div_checked(divisor).ok()?;
    // Magnitudes are kept negative, since the lowest value has no positive one.
    let negative = |value: T| if value.is_gt(T::ZERO) { value.neg_wrapping() } else { value };
    let rest = negative(dividend.sub_wrapping(quotient.mul_wrapping(divisor)));
    if rest.is_gt(negative(divisor).sub_wrapping(rest)) {
        Some(quotient)
    } else if dividend.is_lt(T::ZERO) == divisor.is_lt(T::ZERO) {
        quotient.add_checked(T::ONE).ok()
    } else {
        quotient.sub_checked(T::ONE).ok()
    }
}
