"""The dsp process: histograms, which clear the sound views."""

from gradingd.service.workers.steps import serve_steps

if __name__ == "__main__":
    serve_steps()
