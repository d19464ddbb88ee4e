# None but those of every run. Add your own with +callbacks.NAME._target_=package.Class
{}
