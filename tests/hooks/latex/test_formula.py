"""What one formula becomes."""

import pytest

from hooks.latex.formula import Malformed, to_unicode


def cases(table):
    """One case to a line, as `latex  ->  text`."""
    rows = [line.strip().split("  ->  ") for line in table.strip().splitlines()]
    return pytest.mark.parametrize(("latex", "text"), rows)


@cases(r"""
    2\times3 \ne 7  ->  2 × 3 ≠ 7
    \Delta x = 2\pi r  ->  Δx = 2πr
    \pm 1, a\pm b  ->  ±1, a ± b
    x_i^2 + A^{-1} + A^\top  ->  xᵢ² + A⁻¹ + Aᵀ
    \sum_{i=1}^{n} i  ->  ∑ᵢ₌₁ⁿ i
    \int_0^\infty e^{-x^2}\,dx  ->  ∫₀^∞ e^(-x²) dx
    \lim_{x \to 0} f(x)  ->  lim_(x→0) f(x)
    R_{\text{total}} = v_A + v_B  ->  R_total = v_A + v_B
    \angle ABC = 90^\circ  ->  ∠ABC = 90°
    2\sin\theta + \log_2(n)  ->  2 sin θ + log₂(n)
    \left\lfloor x \right\rfloor \left. y \right|  ->  ⌊x⌋ y |
    \mathbb{R}^n \mathcal{L} \mathbf{v} \mathrm{kg}  ->  ℝⁿ ℒ 𝐯 kg
    \hat{y}_i \vec{AB}  ->  ŷᵢ vec(AB)
    x \not\in A  ->  x ∉ A
    \binom{n}{k} \equiv 1 \pmod{p}  ->  C(n, k) ≡ 1 (mod p)
    \$1{,}000 \text{ or 5\% of $x^2$}  ->  $1,000 or 5% of x²
    A \xrightarrow{\text{heat}} B  ->  A →[heat] B
    \textcolor{red}{x} = \boxed{42}  ->  x = 42
    unit_price \times 2  ->  unit_price × 2
""")
def test_notation_becomes_symbols(latex, text):
    assert to_unicode(latex) == [text]


@cases(r"""
    \frac{a+b}{c}  ->  (a+b)/c
    \frac{a}{2b}  ->  a/(2b)
    \frac{a}{dn}  ->  a/(dn)
    \frac{1}{(a)(b)}  ->  1/((a)(b))
    \frac{n(n+1)}{2}  ->  n(n+1)/2
    \frac{1}{(x+1)^2}  ->  1/(x+1)²
    \frac{dy}{dx} + \frac12  ->  dy/dx + 1/2
    \frac{\text{distance}}{\text{time}}  ->  distance/time
    \frac{\frac{a}{b}}{\frac{c}{d}}  ->  (a/b)/(c/d)
    \frac{1}{2}x  ->  (1/2)x
    \frac{1}{2}|x|  ->  (1/2)|x|
    \frac{a}{b}^2  ->  (a/b)²
    x \div \frac{a}{b}  ->  x ÷ (a/b)
    \sin\frac{x}{2}  ->  sin (x/2)
    2\frac{1}{2}  ->  2 1/2
    x^2\frac{1}{2}  ->  x²(1/2)
    {a+1 \over b}c  ->  ((a+1)/b)c
    \sqrt{x+1} + \sqrt[3]{8}  ->  √(x+1) + ∛8
    \sqrt{2}x  ->  (√2)x
    \sqrt{x^2}  ->  √(x²)
    2\sqrt[n]{x}  ->  2(ⁿ√x)
    \sqrt[q]{x}  ->  x^(1/q)
    x^{1/2}  ->  x^(1/2)
    x^qy  ->  x^(q)y
    {x^2}^3  ->  x²^3
    k_BT  ->  k_(B)T
    2 \times \boxed{a+b}  ->  2 × (a+b)
""")
def test_brackets_keep_the_meaning(latex, text):
    assert to_unicode(latex) == [text]


@cases(r"""
    \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}  ->  (1, 2; 3, 4)
    \left[\begin{array}{c|c} 1 & 2 \\ 3 & 4 \end{array}\right]  ->  [1, 2; 3, 4]
    \begin{cases} x, & x \ge 0 \\ 0 & \text{else} \end{cases}  ->  {x, x ≥ 0; 0, else}
    \begin{align*} 2x &= 4 \\[2pt] x &= 2 && \text{halve} \\ \end{align*}  ->  2x = 4⏎x = 2  halve
    \begin{array}{cc} p & q \\ \hline 0 & 1 \end{array}  ->  p | q⏎0 | 1
""")
def test_rows_and_cells_stay_apart(latex, text):
    assert to_unicode(latex) == text.split("⏎")


@cases(r"""
    \alpha + \unknown{a_1}{\beta}  ->  α + \unknown{a_1}{\beta}
    5% \to 6%  ->  5% → 6%
    Q&A \to x  ->  Q&A → x
    \today \ref{a} \cancel{x}  ->  \today \ref{a} \cancel{x}
""")
def test_what_cannot_be_converted_stays(latex, text):
    assert to_unicode(latex) == [text]


@pytest.mark.parametrize(
    "latex",
    [
        r"\frac{a}",
        "{a",
        "a}",
        r"\begin{tikzpicture}x\end{tikzpicture}",
        r"\begin{cases}x\end{align}",
        "{" * 2000 + "}" * 2000,
        r"\sqrt" * 2000 + "x",
        r"\text{" + "{" * 2000,
        r"a \over " * 2000,
    ],
    ids=lambda latex: latex[:20],
)
def test_a_malformed_formula_is_not_guessed_at(latex):
    with pytest.raises(Malformed):
        to_unicode(latex)
