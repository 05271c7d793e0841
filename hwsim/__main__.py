"""`python -m hwsim`, which `gradingd run --simulate` starts."""

from hwsim.cli import main

main()
