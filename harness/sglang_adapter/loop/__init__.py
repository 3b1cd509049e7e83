"""SGLang's own scheduler, workers and runners, serving the toy models in this process."""
