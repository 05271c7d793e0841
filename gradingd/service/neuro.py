"""The neuro process: the masks on the views that were flagged, then the stem network."""

from gradingd.service.workers.steps import serve_steps

if __name__ == "__main__":
    serve_steps()
