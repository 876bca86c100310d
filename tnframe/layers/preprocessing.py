class ClassNames:
    pass


class PrepareImages:
    pass
