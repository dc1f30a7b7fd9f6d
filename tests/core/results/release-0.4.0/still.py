class Still:
    def start(self, view, box):
        self.box = box

    def update(self, view):
        return self.box
