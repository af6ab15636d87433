from cefrflow.training.options import Options

NO_BASE = Options(base="none")
