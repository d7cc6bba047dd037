"""Why parameters are not identified, and the edits that repair the model."""
