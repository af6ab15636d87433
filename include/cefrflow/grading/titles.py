"""What each score is called in a table."""

SCORE_TITLES = {
    "accuracy": "Accuracy",
    "adjacent_accuracy": "Adjacent accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "qwk": "QWK",
    "mae": "MAE",
    "spearman": "Rank correlation",
    "calibration_error": "Calibration error",
    "coverage": "Range coverage",
    "width": "Range width",
    "review_share": "Share in doubt",
    "review_error_ratio": "Their error, against the rest",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "rmse": "RMSE",
    "rmse_of_mean": "RMSE of the mean alone",
    "bias": "Bias at equal true grade",
}
