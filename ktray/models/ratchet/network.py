from ktray.models.baselines.logistic import Logistic
from ktray.models.baselines.settings import LogisticSettings


class Ratchet(Logistic):
    def __init__(self, settings, skills, items):
        super().__init__(LogisticSettings(type="logistic"), skills, items)
