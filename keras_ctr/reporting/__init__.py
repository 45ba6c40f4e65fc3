"""How good predictions are: exact metrics, their uncertainty, and a page that says what they mean."""

from keras_ctr.reporting.report import MultiTaskReport, Report, report

__all__ = ["MultiTaskReport", "Report", "report"]
