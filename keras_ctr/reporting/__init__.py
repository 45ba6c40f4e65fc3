"""How good probabilities are: exact metrics, their uncertainty, and a page that shows them."""

from keras_ctr.reporting.report import Report, report

__all__ = ["Report", "report"]
