"""From flags or arguments to a run that can be submitted: a module for each flow."""
