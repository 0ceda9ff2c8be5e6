"""Complex arithmetic on pairs of real variables, since PyTensor has no gradient through complex numbers."""

from dataclasses import dataclass

import pytensor.tensor as pt
from pytensor.graph import Variable


@dataclass(frozen=True)
class Complex:
    """A complex array in a graph. A real operand goes on the right."""

    real: Variable
    imag: Variable

    def __add__(self, other: Complex | Variable | float) -> Complex:
        if isinstance(other, Complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return Complex(self.real + other, self.imag)

    def __sub__(self, other: Complex | Variable | float) -> Complex:
        return self + -other

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Complex | Variable | float) -> Complex:
        if isinstance(other, Complex):
            real = self.real * other.real - self.imag * other.imag
            return Complex(real, self.real * other.imag + self.imag * other.real)
        return Complex(self.real * other, self.imag * other)

    def __truediv__(self, other: Complex) -> Complex:
        return self * Complex(other.real, -other.imag) * (1 / (other.real**2 + other.imag**2))

    def exp(self) -> Complex:
        return Complex(pt.cos(self.imag), pt.sin(self.imag)) * pt.exp(self.real)

    def expm1(self) -> Complex:
        """The exponential less one, accurate near zero."""
        rise, sine, cosine = pt.expm1(self.real), pt.sin(self.imag / 2), pt.cos(self.imag / 2)
        return Complex(rise - 2 * sine**2 * (rise + 1), 2 * sine * cosine * (rise + 1))

    def log1p(self) -> Complex:
        """The principal logarithm of one plus this, accurate near zero."""
        return Complex(pt.log1p(self.real * (2 + self.real) + self.imag**2) / 2, pt.arctan2(self.imag, 1 + self.real))

    def sqrt(self) -> Complex:
        """The principal root, for a positive real part."""
        real = pt.sqrt((pt.sqrt(self.real**2 + self.imag**2) + self.real) / 2)
        return Complex(real, self.imag / (2 * real))
