//! Kubernetes quantities, such as `500m` or `1.5Gi`, with exact arithmetic.

use std::cmp::Ordering;
use std::fmt;

/// Powers of 1000, starting at 10^-9.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Powers of 1024, starting at 1.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The smallest unit is 10^-9. Kubernetes rounds anything more precise up.
const MIN_EXPONENT: i32 = -9;

/// The style of suffix that a quantity was parsed with, and is printed with: `1k`, `1Ki` or `1e3`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// A Kubernetes quantity with the value `digits × 10^exponent`. An operation returns `None` if it
/// needs more than 38 digits.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    digits: i128,
    exponent: i32,
    notation: Notation,
}

impl Quantity {
    pub const ZERO: Self = Self {
        digits: 0,
        exponent: 0,
        notation: Notation::Decimal,
    };

    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let suffix_start = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (amount, suffix) = unsigned.split_at(suffix_start);
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }

        let mut digits = 0_i128;
        for digit in whole.chars().chain(fraction.chars()) {
            digits = digits
                .checked_mul(10)?
                .checked_add(digit.to_digit(10)?.into())?;
        }
        if text.starts_with('-') {
            digits = -digits;
        }

        let mut quantity = Self::with_suffix(digits, suffix)?;
        quantity.exponent -= i32::try_from(fraction.len()).ok()?;
        quantity = quantity.round_up_to_nano();

        // Kubernetes stores a fraction with a binary suffix in nano units. That affects the
        // precision of a division.
        if quantity.notation == Notation::Binary
            && !fraction.is_empty()
            && let Some(digits) = quantity.digits_at_exponent(MIN_EXPONENT)
        {
            quantity.digits = digits;
            quantity.exponent = MIN_EXPONENT;
        }
        Some(quantity)
    }

    /// Scales an integer by a suffix such as `m`, `Gi` or `e3`.
    fn with_suffix(digits: i128, suffix: &str) -> Option<Self> {
        if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
            return Some(Self {
                digits,
                exponent: MIN_EXPONENT + 3 * index as i32,
                notation: Notation::Decimal,
            });
        }
        if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            return Some(Self {
                digits: digits.checked_mul(1 << (10 * index))?,
                exponent: 0,
                notation: Notation::Binary,
            });
        }
        let exponent: i16 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Self {
            digits,
            exponent: exponent.into(),
            notation: Notation::Exponent,
        })
    }

    pub fn from_f64(number: f64) -> Option<Self> {
        Self::parse(&number.to_string())
    }

    pub fn to_f64(self) -> f64 {
        let scale = 10_f64.powi(self.exponent.abs());
        if self.exponent < 0 {
            self.digits as f64 / scale
        } else {
            self.digits as f64 * scale
        }
    }

    /// The sum has the notation of `self`, unless `self` is zero.
    #[expect(
        clippy::should_implement_trait,
        reason = "the sum is `None` on overflow"
    )]
    pub fn add(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let digits = self
            .digits_at_exponent(exponent)?
            .checked_add(other.digits_at_exponent(exponent)?)?;
        Some(Self {
            digits,
            exponent,
            notation: if self.digits == 0 {
                other.notation
            } else {
                self.notation
            },
        })
    }

    pub fn subtract(self, other: Self) -> Option<Self> {
        self.add(Self {
            digits: other.digits.checked_neg()?,
            ..other
        })
    }

    pub fn multiply(self, other: Self) -> Option<Self> {
        let digits = self.digits.checked_mul(other.digits)?;
        let exponent = self.exponent.checked_add(other.exponent)?;
        let product = Self {
            digits,
            exponent,
            ..self
        };
        Some(product.round_up_to_nano())
    }

    /// The quotient has the smaller of the two exponents, and is rounded toward zero.
    pub fn divide(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let digits = match self.digits_at_exponent(exponent + other.exponent) {
            Some(dividend) => dividend.checked_div(other.digits)?,
            None => self
                .digits
                .checked_div(other.digits_at_exponent(self.exponent - exponent)?)?,
        };
        Some(Self {
            digits,
            exponent,
            ..self
        })
    }

    /// Returns `None` unless both quantities are integers.
    pub fn remainder(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.to_integer()?.checked_rem(other.to_integer()?)?,
            exponent: 0,
            ..self
        })
    }

    /// Returns the value as an integer, or `None` if it has a fraction or is too large.
    pub fn to_integer(self) -> Option<i128> {
        self.strip_trailing_zeros().digits_at_exponent(0)
    }

    /// Returns the digits that express the same value with `exponent`, or `None` if they overflow
    /// or `exponent` is larger than the current one.
    fn digits_at_exponent(self, exponent: i32) -> Option<i128> {
        let places = u32::try_from(self.exponent.checked_sub(exponent)?).ok()?;
        if self.digits == 0 {
            Some(0)
        } else {
            self.digits.checked_mul(10_i128.checked_pow(places)?)
        }
    }

    /// Rounds away from zero to a multiple of 10^-9.
    fn round_up_to_nano(self) -> Self {
        let Ok(excess @ 1..) = u32::try_from(MIN_EXPONENT.saturating_sub(self.exponent)) else {
            return self;
        };
        let unit = 10_i128.checked_pow(excess).unwrap_or(i128::MAX);
        Self {
            digits: self.digits / unit + (self.digits % unit).signum(),
            exponent: MIN_EXPONENT,
            ..self
        }
    }

    fn strip_trailing_zeros(mut self) -> Self {
        if self.digits == 0 {
            self.exponent = 0;
        }
        while self.digits != 0 && self.digits % 10 == 0 {
            self.digits /= 10;
            self.exponent = self.exponent.saturating_add(1);
        }
        self
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (
            self.digits_at_exponent(exponent),
            other.digits_at_exponent(exponent),
        ) {
            (Some(left), Some(right)) => left.cmp(&right),
            // The side that overflows has the larger magnitude, so its sign decides.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

/// Prints the canonical form, which has the largest suffix that needs no fraction.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.notation == Notation::Binary
            && let Some(whole) = self.to_integer()
            && whole.unsigned_abs() >= 1024
        {
            let index = (whole.trailing_zeros() as usize / 10).min(BINARY_SUFFIXES.len() - 1);
            let suffix = BINARY_SUFFIXES.get(index).unwrap_or(&"");
            return write!(f, "{}{suffix}", whole >> (10 * index));
        }

        // Pad the digits with zeros until the exponent is a multiple of 3.
        let Self {
            digits,
            exponent,
            notation,
        } = self.strip_trailing_zeros();
        let padding = exponent.rem_euclid(3);
        let exponent = exponent - padding;
        write!(f, "{digits}{}", "0".repeat(padding as usize))?;

        let suffix = usize::try_from(exponent.saturating_sub(MIN_EXPONENT) / 3)
            .ok()
            .and_then(|index| DECIMAL_SUFFIXES.get(index));
        match suffix {
            Some(suffix) if notation != Notation::Exponent || exponent == 0 => f.write_str(suffix),
            _ => write!(f, "e{exponent}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn q(text: &str) -> Quantity {
        Quantity::parse(text).unwrap()
    }

    #[test]
    fn compares_exactly() {
        assert_eq!(q("1Gi"), q("1024Mi"));
        assert_eq!(q("0.5"), q("500m"));
        assert_eq!(q("1.10"), q("11e-1"));
        assert!(q("9007199254740993") > q("9007199254740992"));
        assert!(q("1e100") > q("7Ei") && q("-1e100") < q("1n"));
        for text in ["", "Gi", "1K", "1.2.3", "1 Gi", "1e", "--1", "1mi"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }

    #[test]
    fn prints_the_canonical_form() {
        let cases = [
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("1500", "1500"),
            ("2000", "2k"),
            ("1.5", "1500m"),
            ("12e6", "12e6"),
            ("0.1n", "1n"),
            ("0Gi", "0"),
        ];
        for (text, canonical) in cases {
            assert_eq!(q(text).to_string(), canonical);
        }
    }

    #[test]
    fn arithmetic_keeps_the_left_notation() {
        assert_eq!(q("1Gi").add(q("512Mi")).unwrap().to_string(), "1536Mi");
        assert_eq!(q("1").subtract(q("250m")).unwrap().to_string(), "750m");
        assert_eq!(q("100m").multiply(q("1.5")).unwrap().to_string(), "150m");
        assert_eq!(q("10").divide(q("4")).unwrap().to_string(), "2");
        assert_eq!(q("1k").divide(q("0.8")).unwrap().to_string(), "1250");
        assert_eq!(q("1").divide(q("0")), None);
    }
}
