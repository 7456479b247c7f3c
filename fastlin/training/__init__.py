"""From examples to a model.

trainer.fit
    reading.read_examples       `builder` hashes the rows; here they are numbered and checked
    fitting.fit_counts          weighs them, and chooses the rows to hold out
        one_pass                tells when a single pass will do
        problem.Problem.learn   adds class weights and the intercept, and calls a solver
        holdout, calibration    score the held-out rows, and fit probabilities to the scores
    checkpoint.to_model

`OnlineTrainer.partial_fit` takes the same steps, with `incremental` in place of `fitting`.
"""
