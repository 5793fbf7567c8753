"""The public curves with known flow: OSIPI's 14 cases and one slice of a CT perfusion phantom."""

import numpy as np
import pandas as pd
from scipy.io import loadmat

from tissuefate.perfusion import deconvolve


def osipi_errors(folder, method):
    """A row for each case, deconvolved alone: the truth, the errors, and whether both are within OSIPI's tolerance."""
    cases = pd.read_csv(folder / "osipi-dsc" / "dsc_data.csv")
    for row, case in cases.iterrows():
        curve, aif = (np.array(text.split(), float) for text in (case.C_tis, case.C_aif))
        found = deconvolve(curve, aif, case.tr * np.arange(len(aif)), method)
        cases.loc[row, ["cbf_error", "cbv_error"]] = float(found.cbf) - case.cbf, float(found.cbv) - case.cbv
    cases["within"] = (cases.cbf_error.abs() <= 15 + 0.1 * cases.cbf) & (cases.cbv_error.abs() <= 1 + 0.1 * cases.cbv)
    return cases


def read_phantom(folder):
    """Concentration (y, x, T), the input, the times, and the phantom's own arrays."""
    phantom = loadmat(folder / "ctp-phantom" / "phantom.mat")
    curves = np.moveaxis(phantom["ctp"] - phantom["baseline"], 0, -1)
    return curves, phantom["aif"].ravel(), np.arange(50.0), phantom
