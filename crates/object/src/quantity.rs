//! Kubernetes quantities, such as `500m` or `1.5Gi`, held exactly.

use std::cmp::Ordering;
use std::fmt;

const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Kubernetes rounds anything finer than a nano unit up.
const FINEST: i32 = -9;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// `digits × 10^exponent`. Operations that outgrow 38 digits give `None`.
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
        let end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (amount, suffix) = unsigned.split_at(end);
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let append =
            |sum: i128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = whole.chars().chain(fraction.chars()).try_fold(0, append)?;
        let digits = if text.starts_with('-') {
            -digits
        } else {
            digits
        };
        let place = |suffixes: &[&str]| {
            suffixes
                .iter()
                .position(|known| *known == suffix)
                .map(|at| at as i32)
        };
        let (digits, exponent, notation) = match (place(&DECIMAL_SUFFIXES), place(&BINARY_SUFFIXES))
        {
            (Some(place), _) => (digits, FINEST + 3 * place, Notation::Decimal),
            (_, Some(place)) => (digits.checked_mul(1 << (10 * place))?, 0, Notation::Binary),
            _ => (
                digits,
                suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(),
                Notation::Exponent,
            ),
        };
        let parsed = Self {
            digits,
            exponent: exponent - i32::try_from(fraction.len()).ok()?,
            notation,
        }
        .rounded();
        // Kubernetes holds a binary fraction at its finest scale, which shows in a quotient.
        let finest = parsed
            .digits_at(FINEST)
            .filter(|_| notation == Notation::Binary && !fraction.is_empty());
        Some(finest.map_or(parsed, |digits| Self {
            digits,
            exponent: FINEST,
            notation,
        }))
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

    pub fn add(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let digits = self
            .digits_at(exponent)?
            .checked_add(other.digits_at(exponent)?)?;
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
        Some(
            Self {
                digits,
                exponent,
                ..self
            }
            .rounded(),
        )
    }

    /// Rounds toward zero, at the finer of the two scales.
    pub fn divide(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let digits = match self.digits_at(exponent + other.exponent) {
            Some(dividend) => dividend.checked_div(other.digits)?,
            None => self
                .digits
                .checked_div(other.digits_at(self.exponent - exponent)?)?,
        };
        Some(Self {
            digits,
            exponent,
            ..self
        })
    }

    /// Both must be whole numbers.
    pub fn remainder(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.whole()?.checked_rem(other.whole()?)?,
            exponent: 0,
            ..self
        })
    }

    pub fn whole(self) -> Option<i128> {
        self.reduced().digits_at(0)
    }

    /// The digits of the same amount under a smaller exponent.
    fn digits_at(self, exponent: i32) -> Option<i128> {
        let places = u32::try_from(self.exponent.checked_sub(exponent)?).ok()?;
        if self.digits == 0 {
            Some(0)
        } else {
            self.digits.checked_mul(10_i128.checked_pow(places)?)
        }
    }

    fn rounded(self) -> Self {
        let Ok(excess @ 1..) = u32::try_from(FINEST.saturating_sub(self.exponent)) else {
            return self;
        };
        let unit = 10_i128.checked_pow(excess).unwrap_or(i128::MAX);
        Self {
            digits: self.digits / unit + (self.digits % unit).signum(),
            exponent: FINEST,
            ..self
        }
    }

    fn reduced(mut self) -> Self {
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
        match (self.digits_at(exponent), other.digits_at(exponent)) {
            (Some(left), Some(right)) => left.cmp(&right),
            // The side that overflows is the further from zero.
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

/// The canonical form: no fraction, and the largest suffix that allows.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(whole) = self
            .whole()
            .filter(|whole| self.notation == Notation::Binary && whole.unsigned_abs() >= 1024)
        {
            let place = (whole.trailing_zeros() as usize / 10).min(BINARY_SUFFIXES.len() - 1);
            return write!(
                f,
                "{}{}",
                whole >> (10 * place),
                BINARY_SUFFIXES.get(place).unwrap_or(&"")
            );
        }
        let Self {
            digits,
            exponent,
            notation,
        } = self.reduced();
        let padding = exponent.rem_euclid(3);
        let exponent = exponent - padding;
        write!(f, "{digits}{}", "0".repeat(padding as usize))?;
        let suffix = usize::try_from(exponent.saturating_sub(FINEST) / 3)
            .ok()
            .and_then(|at| DECIMAL_SUFFIXES.get(at));
        match suffix.filter(|_| notation != Notation::Exponent || exponent == 0) {
            Some(suffix) => f.write_str(suffix),
            None => write!(f, "e{exponent}"),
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
