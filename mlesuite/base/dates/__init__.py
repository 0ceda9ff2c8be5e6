"""The time axis. Files, frames, the command line and saved fits all take their idea of time from here.

| Module | Decides |
| --- | --- |
| `parsing` | What a written date means, and in which zone |
| `recognition` | Which column of text is the date, and which the symbol |
| `index` | The same for the index, the levels and the columns of a pandas object |
| `spacing` | How far apart rows are: holidays, gaps, and the steps of a model in continuous time |
| `joining` | Which rows of two inputs belong together |
"""
