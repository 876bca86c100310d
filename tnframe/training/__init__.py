"""`tnframe.fit`: checks the data and the loss, then hands a job to an optimizer plugin."""
