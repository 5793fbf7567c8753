# Writes afex.csv: Rscript afex.R. The values come from the same formula as in test_statistics.py.
suppressMessages(library(afex))
d <- expand.grid(c = 0:1, b = 0:2, a = 0:2, id = 0:18)
d$group <- c("x", "y", "z")[1 + (d$id >= 5) + (d$id >= 11)]
n <- seq_len(nrow(d)) - 1
d$value <- ((n * n * 37 + n * 11) %% 101) / 101 * (1 + d$a) + 0.1 * d$b * d$c + (d$id %% 7) * d$a / 10
fit <- summary(aov_ez("id", "value", d, between = "group", within = c("a", "b", "c")))
u <- unclass(fit$univariate.tests)[-1, ]
pick <- function(table, column) unclass(table)[match(rownames(u), rownames(table)), column]
write.csv(data.frame(
  effect = rownames(u), f = u[, "F value"], df = u[, "num Df"], df_error = u[, "den Df"], p_uncorrected = u[, "Pr(>F)"],
  mauchly_w = pick(fit$sphericity.tests, 1), mauchly_p = pick(fit$sphericity.tests, 2),
  epsilon = pick(fit$pval.adjustments, 1), p_greenhouse_geisser = pick(fit$pval.adjustments, 2)
), "afex.csv", row.names = FALSE, na = "")
