# Three small tasks for the default image. With no key:
#   sandbox-agent eval examples/tasks/tasks.yaml --agent oracle --out oracle

- id: duration
  task: |
    parseDuration("1h30m") gives 3600, and parseDuration("soon") gives 0.
    It should add up every part, and throw a RangeError for text that is not a duration.
  repo: duration/repo
  check: node --test
  check_files: duration/hidden
  solution: duration/solution.patch

- id: ranges
  task: |
    merge([(1, 10), (2, 3)]) gives [(1, 3)], and it reorders the list that it is given. Fix both.
  repo: ranges/repo
  check: python3 -m unittest
  check_files: ranges/hidden
  solution: ranges/solution.patch

- id: rotate
  task: |
    rotate.sh fails on a log whose name has a space in it, and after two runs the oldest copy is wrong.
    It should keep the three latest copies, with the newest as FILE.1.
  repo: rotate/repo
  check: sh test.sh
  check_files: rotate/hidden
  solution: rotate/solution.patch
