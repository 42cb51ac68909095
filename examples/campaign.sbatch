#!/bin/bash
# Steps of mixed sizes from a file. Submit it again, and it runs only what is unfinished.
#SBATCH --nodes=3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G --time=10
#SBATCH --signal=B:TERM@60

# With exec, that signal reaches costep, which gives the ranks time to save their work.
exec costep run -f campaign.yaml --resume --grace 45s --html campaign.html
