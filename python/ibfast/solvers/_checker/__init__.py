"""The one judge of success: every `converged`, lower bound and refusal is decided here.

It reads only the caller's data and the answer that would be returned, and shares no state with any
method. Its sums are exact wherever rounding could change a verdict. Each measure of error is NaN or
infinite, and so fails, if its input is unsound.
"""
