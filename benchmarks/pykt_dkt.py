"""Train pyKT's DKT with its own loop and defaults, and print what happened as JSON.

Runs in pyKT's environment, never in ktray's. Usage: pykt_dkt.py WINDOWS.csv SKILLS MAX_EPOCHS
"""

import contextlib
import importlib
import json
import sys
import tempfile
import time

import torch
from pykt.datasets import data_loader
from pykt.models.dkt import DKT

TRAIN, VALID, TEST = {1}, {0}, {-1}


def main(path, skills, max_epochs):
    if not torch.cuda.is_available():
        data_loader.LongTensor, data_loader.FloatTensor = torch.LongTensor, torch.FloatTensor
    # The package's function of the same name hides this module.
    loop = importlib.import_module("pykt.models.train_model")
    evaluate, epochs = loop.evaluate, []

    def timed_evaluate(*args):
        auc, acc = evaluate(*args)
        epochs.append({"ended": time.time(), "valid_auc": auc})
        return auc, acc

    def loader(folds):
        windows = data_loader.KTDataset(path, ["concepts"], folds)
        return torch.utils.data.DataLoader(windows, batch_size=256)

    loop.evaluate = timed_evaluate
    torch.manual_seed(42)
    model = DKT(skills, emb_size=200, dropout=0.2).to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    train, valid = loader(TRAIN), loader(VALID)
    with tempfile.TemporaryDirectory() as folder:
        started = time.time()
        loop.train_model(model, train, valid, max_epochs, optimizer, folder, save_model=True)
        model.load_state_dict(torch.load(f"{folder}/qid_model.ckpt", weights_only=True))
    test_auc, _ = evaluate(model, loader(TEST), "dkt")
    return {"started": started, "epochs": epochs, "test_auc": test_auc}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        outcome = main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    print(json.dumps(outcome))
