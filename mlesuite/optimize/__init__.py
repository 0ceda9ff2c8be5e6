"""Finding a maximum and judging it. This layer sees functions of a vector, and knows no finance."""
